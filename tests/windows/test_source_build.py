"""What becomes of a checkout or an sdist on Windows."""

from support import ROOT, python


def test_it_stops_and_points_to_the_wheel(tmp_path):
    said = python(ROOT / "setup.py", "egg_info", cwd=tmp_path, status=1).stderr
    assert said.startswith("error: nvtxauto cannot be built from source on Windows")
    assert "win_amd64.whl" in said
