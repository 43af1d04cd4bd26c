"""The report of a run with regions: a section for each, on the terminal and in report.html."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
from collections.abc import Sequence

from nvtxauto._base.errors import Error
from nvtxauto._base.notes import say, shown
from nvtxauto._base.options import Options
from nvtxauto._results.region import RegionReport
from nvtxauto._run.ending import short_path
from nvtxauto._run.regions import Region
from nvtxauto._views.html import write_report
from nvtxauto._views.terminal import styled

_REGIONS_ON_TERMINAL = 8


def report(regions: Sequence[Region], directory: str, options: Options) -> None:
    """Print each region, and put them all into report.html."""
    sections = []
    for index, region in enumerate(regions):
        try:
            if not os.path.exists(region.trace):
                raise Error(region.failure or f"{region.trace} has been removed")
            part = RegionReport(*region.description())
            sections.append(part.for_page())
        except Error as error:
            say(f"region {region.title} has no report: {error}")
            continue
        if options.quiet or index >= _REGIONS_ON_TERMINAL or sys.stderr is None:
            for note in shown(part.notes, quiet=True):
                say(f"{region.title}: {note}")
        else:
            with contextlib.suppress(OSError):
                styled.write(sys.stderr, f"{part.text(styled.screen_of(sys.stderr))}\n\n")
                sys.stderr.flush()
    if sections:
        names = itertools.chain(["report"], (f"report.{n}" for n in itertools.count(2)))
        pages = (f"{directory}/{name}.html" for name in names)
        page = next(page for page in pages if options.force or not os.path.lexists(page))
        write_report(sections, page, title=os.path.basename(directory))
        _announce(regions, directory, page, options.quiet)


def _announce(regions: Sequence[Region], directory: str, page: str, quiet: bool) -> None:
    """Delete the files that were wanted for the report only, and name the others."""
    for region in regions:
        if not region.attach and os.path.exists(region.trace):
            for file in region.files():
                os.remove(file)
    if quiet:
        return
    if (more := len(regions) - _REGIONS_ON_TERMINAL) > 0:
        say(f"{more:,} more {'region is' if more == 1 else 'regions are'} in the HTML report")
    files = [os.path.relpath(f, directory) for region in regions for f in region.files()]
    listed = ", ".join(files[:6]) + (f" and {len(files) - 6:,} more" if files[6:] else "")
    say(f"wrote {short_path(page)}" + (f", and beside it {listed}" if files else ""))
