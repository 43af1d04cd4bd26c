"""Random programs under random filters give what a simple model gives."""

import json
from pathlib import Path

import pytest
from hook.reading import Read

from support import python


@pytest.mark.parametrize(("seed", "clock"), [(1, ""), (2, "monotonic")])
def test_against_the_model(tmp_path, seed, clock):
    script = Path(__file__).with_name("random_programs.py")
    result = python(script, seed, 120, cwd=tmp_path, env={"NVTXAUTO_CLOCK": clock})
    cases = [json.loads(line) for line in result.stdout.splitlines()]
    assert len({outline for _, outline in cases}) > 60
    for number, (options, outline) in enumerate(cases):
        assert Read(tmp_path / f"{number}.sqlite").outline() == outline, options
