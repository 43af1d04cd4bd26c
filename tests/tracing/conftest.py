from typing import NamedTuple

import pytest

from support import find_nsys


class Backend(NamedTuple):
    flags: list  # of `nvtxauto run`
    launcher: list  # how a user starts a program that has @nsys_profile
    env: dict
    suffixes: tuple

    def files(self, *stems):
        return sorted(stem + suffix for stem in stems for suffix in self.suffixes)


@pytest.fixture(scope="module", params=["recorder", pytest.param("nsys", marks=pytest.mark.linux)])
def backend(request, tmp_path_factory):
    if request.param == "recorder":
        return Backend([], [], {}, (".sqlite",))
    nsys = find_nsys("2026.1")
    session = f"--session-new=test-{tmp_path_factory.mktemp('s').parent.name}-{id(request):x}"
    launcher = [nsys, "launch", "-t", "nvtx", session]
    return Backend(["--nsys"], launcher, {"NVTXAUTO_NSYS": str(nsys)}, (".sqlite", ".nsys-rep"))
