"""The manual's commands run, and its links lead somewhere."""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest

from support import ROOT, python, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^)\s]+)\)")

# The Python blocks of a page share one interpreter, as they would in the reader's session.
READER = """
    import json, os, subprocess, sys

    def follow_page(environment):
        for path in json.loads(sys.argv.pop()):
            print("running", path, file=sys.stderr, flush=True)
            if path.endswith(".sh"):
                subprocess.run(["bash", "-eo", "pipefail", path], env=environment, check=True)
            else:
                with open(path) as file:
                    exec(compile(file.read(), path, "exec"), globals())

    if __name__ == "__main__":
        follow_page(dict(os.environ))
"""


def runnable_blocks(page):
    """Return the source of each block, under a file name that tells its line in the page."""
    text = page.read_text()
    suffixes = {"sh": "sh", "python": "py"}
    return {
        f"line_{len(text[: block.end(2)].splitlines())}.{suffixes[block[2]]}": block[3]
        for block in BLOCK.finditer(text)
        if block[2] in suffixes
    }


def follow(page, folder, programs=()):
    shutil.copytree(ROOT / "examples", folder / "examples")
    paths = [str(write(folder / name, source)) for name, source in runnable_blocks(page).items()]
    search = [Path(sys.executable).parent, *programs, os.environ["PATH"]]
    env = {"PATH": os.pathsep.join(map(str, search))}
    return python(write(folder / "page.py", READER), json.dumps(paths), cwd=folder, env=env)


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """Return the file and the anchor of each link within the project."""
    targets = LINK.findall(re.sub(r"`[^`\n]*`", "", prose(page)))
    parts = [unquote(target).partition("#") for target in targets if "://" not in target]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


@pytest.mark.parametrize("page", [*filter(runnable_blocks, PAGES)], ids=lambda page: page.name)
def test_documented_commands_run(page, tmp_path, request):
    source = "".join(runnable_blocks(page).values())
    for module, sign in {
        "torch": r"import torch|torchrun|generate\.py",
        "transformers": r"generate\.py",
        "flyte": r"import flyte|flyte\w*\.py",
    }.items():
        if re.search(sign, source):
            pytest.importorskip(module)
    needs_nsys = re.search(r"^ *nsys |--nsys\b|\.nsys-rep|nvtxauto doctor", source, re.MULTILINE)
    follow(page, tmp_path, [request.getfixturevalue("nsys").parent] if needs_nsys else [])


@pytest.mark.parametrize("block", ["sh\nfalse | cat\ntrue", "python\nassert value == 2"])
def test_a_wrong_block_is_noticed(block, tmp_path):
    page = write(tmp_path / "page.md", f"```python\nvalue = 1\n```\n\n```{block}\n```\n")
    with pytest.raises(AssertionError, match=r"line_5\."):
        follow(page, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        assert path.exists(), path
        assert not anchor or anchor in anchors(path)


def test_every_page_is_linked_from_the_readme():
    linked = {path for path, _ in links(PAGES[0])}
    assert [page.name for page in PAGES[1:] if page not in linked] == []
