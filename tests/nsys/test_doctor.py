import sys

from nvtxauto.cli.doctor import _version_of
from support import cli, find_nsys, python, write


def doctor(folder, status=0, **env):
    """Return each subject's verdict, and its text with the remedy."""
    output = cli("doctor", cwd=folder, env=env, status=status).stdout.replace("\n" + " " * 18, "")
    return {line[6:19].strip(): (line[:5].strip(), line[19:]) for line in output.splitlines()}


def test_a_working_installation(tmp_path, nsys, with_nsys):
    found = doctor(tmp_path, **with_nsys)
    assert sys.executable in found["python"][1] and sys.prefix in found["environment"][1]
    assert ("sys.monitoring" in found["hook"][1]) == (sys.version_info >= (3, 12))
    assert found["nsys"] == ("ok", f"2026.1.0, {nsys}")
    assert found["batches"][0] == "ok"
    assert found["recorder"] == found["--nsys"] == ("ok", "round trip: all 5,000 calls came back")
    assert {"clock", "CUDA driver"} <= set(found)
    assert list(tmp_path.iterdir()) == []


def test_an_older_nsys_gets_no_batches(tmp_path):
    found = doctor(tmp_path, NVTXAUTO_NSYS=str(find_nsys("2025.4")), NVTXAUTO_CLOCK="monotonic")
    assert found["batches"][0] == "note" and "2026.1 or later" in found["batches"][1]
    assert found["--nsys"][0] == "ok"
    assert "Unset NVTXAUTO_CLOCK" in found["clock"][1]


def test_another_clock_gets_none_either(tmp_path, with_nsys):
    program = "from nvtxauto.cli.doctor import _nsys; print(*zip(range(2), _nsys()))"
    said = python("-c", program, cwd=tmp_path, env={**with_nsys, "NVTXAUTO_CLOCK": "monotonic"})
    assert "not used" in said.stdout and "the CPU's counter" in said.stdout


def test_an_nsys_that_hangs_has_no_version(tmp_path, monkeypatch):
    stuck = write(tmp_path / "nsys", "#!/bin/sh\nsleep 5\necho 2030.1.0\n")
    stuck.chmod(0o755)
    monkeypatch.setattr("nvtxauto.cli.doctor._PATIENCE_SECONDS", 0.1)
    assert _version_of(str(stuck)) == ""


def test_problems_come_with_remedies(tmp_path):
    script = '#!/bin/sh\necho "NVIDIA Nsight Systems version 2030.1.0.0"\ntest "$1" = --version\n'
    broken = write(tmp_path / "nsys", script)
    broken.chmod(0o755)
    found = doctor(tmp_path, status=1, NVTXAUTO_NSYS=str(broken), NVTX_DISABLE="1")
    assert found["NVTX"][0] == "FAIL" and "Unset it" in found["NVTX"][1]
    assert found["--nsys"][0] == "FAIL" and "nsys status" in found["--nsys"][1]
    assert found["recorder"][0] == "ok"
