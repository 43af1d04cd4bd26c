"""Waits for DataLoader workers that are slow in one function. The argument is the start method."""

import sys
import time

import torch


def decode(index):
    time.sleep(0.03)
    return torch.tensor([index])


def label(index):
    return index % 2


class Pictures(torch.utils.data.Dataset):
    def __len__(self):
        return 64

    def __getitem__(self, index):
        return decode(index), label(index)


def train_step(batch):
    return batch[0].sum()


if __name__ == "__main__":
    options = {"batch_size": 4, "num_workers": 2, "multiprocessing_context": sys.argv[1]}
    for batch in torch.utils.data.DataLoader(Pictures(), **options):
        train_step(batch)
