import pytest


@pytest.fixture(scope="session")
def with_nsys(nsys):
    """The variables with which `--nsys` finds the real one."""
    return {"NVTXAUTO_NSYS": str(nsys)}
