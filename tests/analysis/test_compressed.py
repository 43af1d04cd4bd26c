"""Traces that were compressed, and files that are refused with the way to convert them."""

import bz2
import gzip
import io
import lzma
import os
import random
import shlex
import shutil
import tarfile
from pathlib import Path

import pytest
from made_traces import random_trace

import nvtxauto
from support import NSYS_NO_SAMPLING, cli, run

PACKERS = {"gz": gzip.compress, "xz": lzma.compress, "bz2": bz2.compress}


@pytest.fixture
def trace(tmp_path):
    return random_trace(3, size=15).save(tmp_path / "t.sqlite")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The temporary folder, which must be left empty."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert not list(folder.iterdir())


def content(path):
    trace = nvtxauto.load(path)
    assert len(trace.ranges()) and len(trace.gpu_work())
    return list(trace.ranges()), list(trace.gpu_work()), trace.notes


def refusal(path):
    with pytest.raises(nvtxauto.TraceError) as caught:
        nvtxauto.load(path)
    assert str(caught.value).startswith(f"cannot read {path.as_posix()}: ")
    return str(caught.value)


@pytest.mark.parametrize("suffix", PACKERS)
def test_it_reads_as_the_plain_file(trace, tmp_path, scratch, suffix):
    data, pack = trace.read_bytes(), PACKERS[suffix]
    (tmp_path / "no suffix").write_bytes(pack(data))
    # As pigz, pbzip2 and `cat` make them.
    (tmp_path / "parts").write_bytes(pack(data[:7]) + pack(data[7:5000]) + pack(data[5000:]))
    assert content(tmp_path / "no suffix") == content(tmp_path / "parts") == content(trace)


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_cut_or_a_changed_byte_is_refused(trace, scratch, suffix):
    packed, draw = PACKERS[suffix](trace.read_bytes()), random.Random(0)
    for length in 6, 40, len(packed) // 2, len(packed) - 1:
        trace.write_bytes(packed[:length])
        assert "cut off" in refusal(trace)
    for at in draw.sample(range(12, len(packed) - 12), 20):
        trace.write_bytes(packed[:at] + bytes([packed[at] ^ 0x55]) + packed[at + 1 :])
        assert "Copy it again" in refusal(trace)


def tarred(data):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        member = tarfile.TarInfo("t.sqlite")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


@pytest.mark.parametrize(
    ("cause", "inside"),
    [
        ("it is empty", lambda data: b""),
        ("cut off after 8,000", lambda data: data[:8000]),
        ("neither a SQLite", lambda data: b"words"),
        ("compressed twice", gzip.compress),
        ("tar archive", tarred),
    ],
)
def test_what_is_inside_is_judged_under_the_files_name(trace, scratch, cause, inside):
    trace.write_bytes(gzip.compress(inside(trace.read_bytes())))
    assert cause in refusal(trace)


def test_unpacking_stops_at_the_limit(trace, scratch):
    megabyte = gzip.compress(bytes(10**6))
    trace.write_bytes(gzip.compress(trace.read_bytes()) + 2000 * megabyte)
    assert "more than 500 MB" in refusal(trace)


@pytest.mark.linux
def test_a_temporary_folder_without_room(trace, scratch):
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    trace.write_bytes(gzip.compress(trace.read_bytes()))
    env = {"PYTHONDONTWRITEBYTECODE": "1"}  # Python would keep a .pyc file that the cap cut off.
    said = cli("tree", trace, cwd=trace.parent, env=env, status=2, preexec_fn=cap).stderr
    assert f"unpacked into {scratch}: File too large. Set TMPDIR" in said


def test_outputs_are_named_without_either_suffix(trace, tmp_path):
    plain = trace.read_bytes()
    trace.rename(tmp_path / "a.b.sqlite.xz").write_bytes(lzma.compress(plain))
    cli("stats", "a.b.sqlite.xz", "-r", "nvtx_sum", "-o", ".", cwd=tmp_path)
    cli("export", "a.b.sqlite.xz", "--to", "sqlite", cwd=tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["a.b.sqlite", "a.b.sqlite.xz", "a.b_nvtx_sum.csv"]
    assert (tmp_path / "a.b.sqlite").read_bytes() == plain
    over = "export", "a.b.sqlite", "--to", "html", "-o", "a.b.sqlite.xz"
    assert "is a trace" in cli(*over, cwd=tmp_path, status=2).stderr
    part = "export", "a.b.sqlite.xz", "-o", "part.sqlite", "--end", "1s"
    assert "holds the whole trace" in cli(*part, cwd=tmp_path, status=2).stderr


def test_a_qdstrm_is_refused_with_a_command_that_converts_it(nsys, tmp_path):
    # Without the host folder beside it, nsys cannot import its own stream.
    target = os.path.dirname(os.path.realpath(nsys))
    alone = shutil.copytree(target, tmp_path / os.path.basename(target), copy_function=os.symlink)
    (alone / "nsys").unlink()
    shutil.copy(f"{target}/nsys", alone)
    run(alone / "nsys", "profile", *NSYS_NO_SAMPLING, "-tnvtx", "-or", "true", cwd=tmp_path)
    stream = (tmp_path / "r.qdstrm").rename(tmp_path / "no suffix")
    assert "it is a .qdstrm" in refusal(stream)

    command = shlex.split(refusal(stream.rename(tmp_path / "r 1.qdstrm")).rpartition(": ")[2])
    [importer] = Path(target).parent.glob(f"*/{command[0]}")
    run(importer, *command[1:], cwd=tmp_path)
    packed = tmp_path / "r.nsys-rep.gz"
    packed.write_bytes(gzip.compress((tmp_path / "r 1.nsys-rep").read_bytes(), 1))
    cli("export", packed, "--to", "sqlite", cwd=tmp_path, env={"NVTXAUTO_NSYS": str(nsys)})
    assert (tmp_path / "r.sqlite").read_bytes().startswith(b"SQLite")
