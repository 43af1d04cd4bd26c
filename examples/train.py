"""Trains a tiny neural network to tell two rings of points apart, in plain Python.

    nvtxauto examples/train.py --steps 40

It needs no package and no GPU. The call tree shows where a step goes: the backward pass, and a
data loader that waits for its "disk".
"""

import argparse
import math
import random
import time

Vector = list[float]
Batch = list[tuple[Vector, float]]


def read_sample(rng: random.Random) -> tuple[Vector, float]:
    label = rng.random() < 0.5
    angle = rng.uniform(0, 2 * math.pi)
    radius = rng.gauss(1.5 if label else 0.5, 0.15)
    return [radius * math.cos(angle), radius * math.sin(angle)], float(label)


def wait_for_disk() -> None:
    time.sleep(0.001)


def load_batch(rng: random.Random, size: int) -> Batch:
    wait_for_disk()
    return [read_sample(rng) for _ in range(size)]


class Linear:
    def __init__(self, rng: random.Random, inputs: int, outputs: int) -> None:
        # The last weight of each row is its bias.
        scale = inputs**-0.5
        self.weights = [[rng.gauss(0, scale) for _ in range(inputs + 1)] for _ in range(outputs)]
        self.gradients = [[0.0] * (inputs + 1) for _ in range(outputs)]

    def forward(self, values: Vector) -> Vector:
        self.inputs = [*values, 1.0]
        outputs = []
        for row in self.weights:
            total = 0.0
            for index, value in enumerate(self.inputs):
                total += row[index] * value
            outputs.append(total)
        return outputs

    def backward(self, errors: Vector) -> Vector:
        upstream = [0.0] * len(self.inputs)
        for unit, error in enumerate(errors):
            for index, value in enumerate(self.inputs):
                self.gradients[unit][index] += error * value
                upstream[index] += error * self.weights[unit][index]
        return upstream[:-1]

    def update(self, rate: float) -> None:
        for row, gradients in zip(self.weights, self.gradients, strict=True):
            for index, gradient in enumerate(gradients):
                row[index] -= rate * gradient
                gradients[index] = 0.0


class Tanh:
    def forward(self, values: Vector) -> Vector:
        self.outputs = list(map(math.tanh, values))
        return self.outputs

    def backward(self, errors: Vector) -> Vector:
        return [error * (1 - out * out) for error, out in zip(errors, self.outputs, strict=True)]


class Model:
    def __init__(self, rng: random.Random, width: int = 16) -> None:
        self.linears = [Linear(rng, 2, width), Linear(rng, width, width), Linear(rng, width, 1)]
        first, second, last = self.linears
        self.layers: list[Linear | Tanh] = [first, Tanh(), second, Tanh(), last]

    def forward(self, values: Vector) -> float:
        for layer in self.layers:
            values = layer.forward(values)
        return (1 + math.tanh(values[0] / 2)) / 2

    def backward(self, error: float) -> None:
        errors = [error]
        for layer in reversed(self.layers):
            errors = layer.backward(errors)


def cross_entropy(prediction: float, label: float) -> float:
    return -math.log(max(prediction if label else 1 - prediction, 1e-12))


def optimizer_step(model: Model, rate: float) -> None:
    for layer in model.linears:
        layer.update(rate)


def train_step(model: Model, batch: Batch, lr: float) -> float:
    loss = 0.0
    for point, label in batch:
        prediction = model.forward(point)
        loss += cross_entropy(prediction, label)
        model.backward(prediction - label)
    optimizer_step(model, lr / len(batch))
    return loss / len(batch)


def evaluate(model: Model, batch: Batch) -> float:
    correct = 0
    for point, label in batch:
        correct += round(model.forward(point)) == label
    return correct / len(batch)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a tiny neural network.")
    parser.add_argument("--steps", type=int, default=60, help="batches to train on")
    parser.add_argument("--lr", type=float, default=0.5, help="learning rate")
    arguments = parser.parse_args()

    rng = random.Random(0)
    model = Model(rng)
    for step in range(1, arguments.steps + 1):
        loss = train_step(model, load_batch(rng, 32), arguments.lr)
        if step % 20 == 0:
            print(f"step {step}: loss {loss:.3f}")
    print(f"accuracy {evaluate(model, load_batch(rng, 400)):.1%}")


if __name__ == "__main__":
    main()
