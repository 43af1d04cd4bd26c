"""The ranks of the real Lightning and `torch.multiprocessing.spawn`, on gloo over loopback."""

import importlib.util
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from run.traces import callers, facts

from support import cli, write

SPAWN = """
import os, sys, torch, torch.distributed as dist
def step(): dist.barrier()
def collate(batch): return batch
def worker(index, how):
    dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=1 - index, world_size=2)
    if index == 0:  # rank 1
        options = dict(num_workers=1, collate_fn=collate, multiprocessing_context=how)
        list(torch.utils.data.DataLoader([0], **options))
    step()
    os._exit(0)
if __name__ == "__main__":
    torch.multiprocessing.start_processes(worker, (sys.argv[1],), 2, start_method=sys.argv[1])
"""
LIGHTNING = """
import sys, lightning, torch
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
    def training_step(self, batch):
        return step(self.layer(batch))
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
def step(output): return output.sum()
lightning.Trainer(
    accelerator="cpu", strategy="ddp", devices=int(sys.argv[1]), num_nodes=int(sys.argv[2]),
    max_epochs=1, barebones=True,
).fit(Model(), torch.utils.data.DataLoader(torch.ones(4, 1)))
"""
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}
SLURM = LOOPBACK | {"SLURM_PROCID": "0"}
FEW_CALLS = ["-q", "--include=__main__", "--include=__mp_main__"]


def ranks_of(trace, function):
    return sorted(process.get("rank") for process in callers(trace, function))


def test_spawn_under_slurm(tmp_path):
    pytest.importorskip("torch")
    write(tmp_path / "s.py", SPAWN)
    cli(*FEW_CALLS, "-o", "t.sqlite", "s.py", "spawn", cwd=tmp_path, env=SLURM)
    trace = tmp_path / "t.sqlite"
    assert (ranks_of(trace, "step"), ranks_of(trace, "collate")) == (["0", "1"], ["1"])
    assert [p["rank"] for p in callers(trace, "<module>") if p["role"] == "main"] == [""]


def test_one_forked_rank(tmp_path):
    pytest.importorskip("torch")
    write(tmp_path / "s.py", SPAWN)
    cli("-qo", "t.sqlite", "--ranks=1", "s.py", "fork", cwd=tmp_path, env=SLURM)
    trace = tmp_path / "t.sqlite"
    assert ranks_of(trace, "step") == ranks_of(trace, "collate") == ["1"]
    assert {fields["rank"] for _, fields in facts(trace, "process")} == {"1"}


def test_lightning_on_two_nodes(tmp_path):
    """The first has the windows of its ranks. The second knows its own only from their group."""
    if not importlib.util.find_spec("lightning"):  # Importing it would set variables here.
        pytest.skip("Lightning is not installed")
    write(tmp_path / "s.py", LIGHTNING)
    with socket.create_server(("127.0.0.1", 0)) as free:
        env = LOOPBACK | {"MASTER_PORT": str(free.getsockname()[1])}

    def node(number, *words):
        return cli(*words, "2", "2", cwd=tmp_path, env=env | {"NODE_RANK": number}).stderr

    with ThreadPoolExecutor() as pool:
        windows = ["exec", "-qo", "out", "--window=__main__:step:1", sys.executable, "s.py"]
        first = pool.submit(node, "0", *windows)
        second = node("1", "-qo", "t.sqlite", "--ranks=1,3", "s.py")
    assert "nvtxauto:" not in first.result() + second
    found = {t.parent.name: ranks_of(t, "step") for t in tmp_path.glob("out/**/*.sqlite")}
    assert found == {"out": ["0"], "rank1": ["1"]}
    assert ranks_of(tmp_path / "t.sqlite", "step") == ["3"]
    assert {fields["rank"] for _, fields in facts(tmp_path / "t.sqlite", "process")} == {"3"}
