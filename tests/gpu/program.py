"""A small training loop with one planted fault: program.py FAULT [DEVICE]. See check.py."""

import gc
import os
import sys
import time

import torch

import nvtxauto

FAULT = sys.argv[1]
DEVICE = torch.device(sys.argv[2] if sys.argv[2:] else "cuda")
ON_GPU = DEVICE.type == "cuda"
# On a GPU, a healthy step must take far longer than launching it. A CPU only tries the code.
WIDTH = 4096 if ON_GPU and FAULT != "launch-bound" else 32
DEPTH = 200 if FAULT == "launch-bound" else 6
STEPS = 24
TINY_CALLS = 20_000


def host_batch():
    rows = 8 * WIDTH if FAULT == "pageable-copy" else WIDTH
    batch = torch.randn(rows, WIDTH)
    return batch.pin_memory() if ON_GPU and FAULT != "pageable-copy" else batch


def get_batch(batch):
    if FAULT == "input-wait":
        time.sleep(0.4)
    return batch


def to_device(batch, resident):
    if FAULT in ("pageable-copy", "input-wait"):
        return batch.to(DEVICE, non_blocking=True)[:WIDTH]
    return resident


def forward(model, batch):
    return model(batch).square().mean()


def backward_pass(loss):
    loss.backward()


def update(optimizer):
    optimizer.step()
    optimizer.zero_grad()


def log_loss(loss):
    if FAULT == "synchronization":
        for number in range(2000 if ON_GPU else 2):
            (loss + number).item()


def tidy_up():
    if FAULT == "garbage-collection":
        for _ in range(4 if ON_GPU else 1):
            gc.collect()
    if FAULT == "allocation" and ON_GPU:
        for _ in range(20):
            torch.empty(1 << 29, dtype=torch.uint8, device=DEVICE)
            torch.cuda.empty_cache()


def save(step):
    if FAULT == "cpu-work" and step % 6 == 5:
        time.sleep(2 if ON_GPU else 0.01)


def train_step(step, model, optimizer, batch, resident):
    inputs = to_device(get_batch(batch), resident)
    if FAULT == "compilation":
        inputs = inputs[: WIDTH - step // 4]  # a new shape every fourth step
    loss = forward(model, inputs)
    backward_pass(loss)
    update(optimizer)
    log_loss(loss)
    tidy_up()
    save(step)
    return loss.detach()


def main():
    layers = [torch.nn.Linear(WIDTH, WIDTH, device=DEVICE) for _ in range(DEPTH)]
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    if FAULT == "compilation":
        model = torch.compile(model, backend="aot_eager", dynamic=False)
    batch = host_batch()
    resident = torch.randn(WIDTH, WIDTH, device=DEVICE)
    losses = [train_step(step, model, optimizer, batch, resident) for step in range(STEPS)]
    print(f"{losses[-1].item():.4g}")


def tiny_op(tensor):
    tensor.add_(1)


def batched():
    """The function is hot and short, so its ranges go to nsys in batches."""
    tensor = torch.zeros(8, device=DEVICE)
    for _ in range(TINY_CALLS):
        tiny_op(tensor)
    print(tensor[0].item())


def multiply(matrix):
    return matrix @ matrix


def queued():
    """Prints whether the GPU has finished when the region has."""
    matrix = torch.randn(WIDTH, WIDTH, device=DEVICE)
    multiply(matrix).sum().item()
    with nvtxauto.region("queued"):
        for _ in range(200):
            multiply(matrix)
    print(torch.cuda.current_stream().query() if ON_GPU else True)


def replay(graph):
    graph.replay()


def graphs():
    tensor = torch.zeros(1 << 20, device=DEVICE)
    tiny_op(tensor)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph), nvtxauto.region("in the graph"):
        for _ in range(10):
            tiny_op(tensor)
    for _ in range(20):
        replay(graph)
    print(tensor[0].item())


def hidden():
    """The variable has no effect once anyone has initialised the driver."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    print(torch.cuda.is_available())


if __name__ == "__main__":
    torch.manual_seed(0)
    {"batched": batched, "queued": queued, "graphs": graphs, "hidden": hidden}.get(FAULT, main)()
