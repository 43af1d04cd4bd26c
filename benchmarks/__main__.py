"""Runs the benchmarks: `python -m benchmarks [NAME ...] [--quick]`, from the repository's root.

A benchmark is a module in this folder that defines `main(quick: bool) -> None` and prints Markdown.
"""

import argparse
import importlib
import re
import sys
import traceback
from pathlib import Path

from benchmarks.measure import describe_machine


def benchmark_names() -> list[str]:
    """Find the benchmarks by their text, since importing one may need its peers installed."""
    return sorted(
        path.stem
        for path in Path(__file__).parent.glob("*.py")
        if re.search(r"^def main\(quick\b", path.read_text(encoding="utf-8"), re.MULTILINE)
    )


def main() -> int:
    known = benchmark_names()
    parser = argparse.ArgumentParser("python -m benchmarks", description="Run the benchmarks.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(known)}")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that they run")
    arguments = parser.parse_intermixed_args()
    for name in arguments.names:
        if name not in known:
            parser.error(f"no benchmark is named {name!r}: choose from {', '.join(known)}")

    print(describe_machine())
    failed = []
    for name in arguments.names or known:
        print(f"\n## {name}\n", flush=True)
        try:
            importlib.import_module(f"benchmarks.{name}").main(arguments.quick)
        except Exception:  # One broken benchmark should not cost the others' results.
            traceback.print_exc()
            failed.append(name)
    if failed:
        print(f"\nfailed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
