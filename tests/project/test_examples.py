"""The examples print the same with and without nvtxauto, and their traces hold their work."""

import pytest

import nvtxauto
from support import ROOT, cli, python


def calls(trace, function):
    table = nvtxauto.load(trace).report("nvtx_sum")
    rows = [dict(zip(table.columns, row, strict=True)) for row in table]
    return sum(row["Instances"] for row in rows if row["Range"].endswith(f"({function})"))


def test_training(tmp_path):
    command = [ROOT / "examples/train.py", "--steps", "20"]
    traced = cli("-o", "train.sqlite", *command, cwd=tmp_path)
    assert traced.stdout == python(*command, cwd=tmp_path).stdout
    assert "train_step" in traced.stderr
    assert calls(tmp_path / "train.sqlite", "train_step") == 20
    assert calls(tmp_path / "train.sqlite", "cross_entropy") == 20 * 32


def test_text_generation(tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    command = [ROOT / "examples/generate.py", "--tokens", "3", "--prompt", "Once upon"]
    plain = python(*command, cwd=tmp_path, status=None)
    if plain.returncode != 0 and "huggingface.co" in plain.stderr:
        pytest.skip("distilgpt2 cannot be downloaded")
    traced = cli("-o", "generate.sqlite", *command, cwd=tmp_path)
    assert traced.stdout == plain.stdout
    assert traced.stdout.startswith("Once upon")
    assert "generate" in traced.stderr
    layers = 6
    assert calls(tmp_path / "generate.sqlite", "GPT2Block.forward") == 3 * layers
