"""Real standard-library work. With `cprofile` it prints those counts, else it is traced."""

import argparse
import ast
import asyncio
import cProfile
import difflib
import fractions
import gc
import inspect
import json
import sys
from collections import Counter

import nvtxauto

SOURCE = inspect.getsource(argparse.HelpFormatter)
TREE = ast.parse(SOURCE)


async def count_down(steps):
    for _ in range(steps):
        await asyncio.sleep(0)


def work():
    lines = ast.unparse(TREE).splitlines()
    list(difflib.unified_diff(lines, SOURCE.splitlines()))
    json.dumps({"lines": [{"text": line} for line in lines]}, indent=1)
    sum(fractions.Fraction(1, n) for n in range(1, 100))
    for _ in count_down(100).__await__():
        pass


def cprofile_counts():
    with cProfile.Profile(builtins=False) as profile:
        work()
    counts = Counter()
    for entry in profile.getstats():
        code = entry.code
        if inspect.iscode(code) and code is not cProfile.Profile.__exit__.__code__:
            counts[f"{code.co_filename}:{code.co_firstlineno}"] += entry.callcount
    return counts


if __name__ == "__main__":
    work()  # fills the caches
    gc.disable()
    if sys.argv[1] == "cprofile":
        print(json.dumps(cprofile_counts()))
    else:
        with nvtxauto.Profile(annotate_cfuncs=False, output="trace.sqlite", delivery=sys.argv[1]):
            work()
