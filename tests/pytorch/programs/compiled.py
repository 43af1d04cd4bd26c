"""Trains a compiled model, and prints its graphs and losses. The argument is the backend."""

import sys

import torch
from torch._dynamo.utils import counters

import nvtxauto

STEPS = 3


@nvtxauto.annotate("inside compiled code")
def activation(values):
    return torch.tanh(values) * 2


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(4, 8), torch.nn.Linear(8, 1)

    def forward(self, values):
        return self.second(activation(self.first(values)))


def branching(values):
    if values.sum() > 0:  # breaks the graph
        return values.sin()
    return values.cos()


def backend(graph, inputs):
    print("result", [str(node.target).partition(" at ")[0] for node in graph.graph.nodes])
    return torch._dynamo.lookup_backend(sys.argv[1])(graph, inputs)


@nvtxauto.annotate("step")
def train_step(model, prepare):
    loss = model(prepare(torch.randn(5, 4))).square().mean()
    loss.backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= 0.1 * parameter.grad
    return loss.item()


def main():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = torch.compile(Model(), backend=backend, fullgraph=True)
    prepare = torch.compile(branching, backend=backend)
    for _ in range(STEPS):
        print("result", train_step(model, prepare).hex())
    print("result", dict(counters["stats"]), dict(counters["frames"]), len(counters["graph_break"]))


main()
