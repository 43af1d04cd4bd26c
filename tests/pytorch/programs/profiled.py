"""Runs a model under torch.profiler: first its operators alone, then with Python's stack."""

import torch

model = torch.nn.Linear(4, 4)


def plain():
    with torch.profiler.record_function("labelled"):
        return model(torch.ones(2, 4)).sum().item()


def stacked():
    return plain()


def after():
    return model(torch.ones(2, 4)).sum().item()


torch.nn.init.constant_(model.weight, 0.5)
torch.nn.init.zeros_(model.bias)
for work in plain, stacked:
    with torch.profiler.profile(with_stack=work is stacked) as profiler:
        print("result", work(), work())
    names = [event.name for event in profiler.events()]
    print("result", sorted(name for name in names if name.startswith(("aten::", "labelled"))))
print("result", after())
profiler.export_chrome_trace("torch.json")
with open("torch.json") as file:
    print("result", file.read().count('): stacked"'))
