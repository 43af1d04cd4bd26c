"""Trains for two epochs on data from two DataLoader workers. The argument is the start method."""

import sys

import torch
from torch.utils.data import DataLoader, Dataset

SAMPLES, BATCH, EPOCHS = 32, 4, 2


class Rings(Dataset):
    def __len__(self):
        return SAMPLES

    def __getitem__(self, index):
        point = torch.randn(2)  # from the worker's own seed
        return point * (1 + index % 2), index % 2


def train_step(model, optimizer, points, labels):
    loss = torch.nn.functional.cross_entropy(model(points), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def main(method):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = DataLoader(
        Rings(),
        batch_size=BATCH,
        shuffle=True,
        num_workers=2,
        multiprocessing_context=method,
        persistent_workers=method == "spawn",
    )
    for _ in range(EPOCHS):
        for points, labels in loader:
            print("result", train_step(model, optimizer, points, labels).hex())


if __name__ == "__main__":
    main(sys.argv[1])
