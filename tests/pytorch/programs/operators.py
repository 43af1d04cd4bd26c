"""A whole run for --torch: a thread, a loader's workers, a plain fork and tight calls."""

import builtins
import os
import sys
import threading
import warnings

IMPORTING = list(sys.meta_path), builtins.__import__, "torch" in sys.modules

import torch  # noqa: E402

MATRIX = torch.ones(2, 2)


def tight():
    torch.mm(MATRIX, MATRIX)


def on_thread():
    torch.cos(MATRIX)


def train_step(model, batch):
    with torch.profiler.record_function("forward pass"):
        loss = model(batch).sum()
    loss.backward()
    return loss.item()


def main():
    warnings.filterwarnings("ignore", ".*(fork|worker)")
    torch.manual_seed(0)
    for _ in range(1000):
        tight()
    thread = threading.Thread(target=on_thread)
    thread.start()
    thread.join()
    model = torch.nn.Linear(2, 2)
    loader = torch.utils.data.DataLoader(torch.ones(8, 2), batch_size=2, num_workers=1)
    print("result", [train_step(model, batch) for batch in loader], flush=True)
    if not (child := os.fork()):
        torch.sin(MATRIX)
        sys.exit(3)
    print("result", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    for _ in range(1000):
        tight()
    print("result", len(IMPORTING[0]), *IMPORTING[1:], threading.active_count() < 3)


main()
