"""Checks that wheels hold every file of the package, and what they link, with its licence."""

import re
import sys
import zipfile
from pathlib import Path

import pefile

ROOT = Path(__file__).resolve().parent.parent
# What Windows 10 and Python bring.
PRESENT = re.compile(r"(api-ms-win-[\w-]+|kernel32|advapi32|bcrypt|ntdll|python3\d+)\.dll", re.I)


def libraries_needed(archive: zipfile.ZipFile) -> set[str]:
    """Of a wheel for Windows. auditwheel has done as much for one for Linux."""
    binaries = [name for name in archive.namelist() if name.endswith((".pyd", ".dll"))]
    tables = (pefile.PE(data=archive.read(name)).DIRECTORY_ENTRY_IMPORT for name in binaries)
    names = {entry.dll.decode() for table in tables for entry in table}
    return {name for name in names if not PRESENT.fullmatch(name)}


def problems(wheel: str) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        paths = [Path(name) for name in archive.namelist() if not name.endswith("/")]
        needed = [Path("nvtxauto/_native", name) for name in sorted(libraries_needed(archive))]
    sources = [
        path.relative_to(ROOT)
        for path in (ROOT / "nvtxauto").rglob("*")
        if path.is_file() and path.suffix not in (".pyc", ".so", ".pyd", ".dll")
    ]
    # auditwheel stores libNAME as nvtxauto.libs/libNAME-HASH.so.
    bundled = [path.name.split("-")[0][3:] for path in paths if path.parent.name == "nvtxauto.libs"]
    bundled += [path.stem.removeprefix("nvtxauto-") for path in paths if path.suffix == ".dll"]
    bundled += ["mingw-w64"] * wheel.endswith("-win_amd64.whl")
    licences = {path.stem for path in paths if path.parts[0].endswith(".dist-info")}
    unlicensed = [name for name in ["nvtx", "yyjson", *bundled] if name not in licences]
    return [
        *(f"lacks {path}: list it in setup.cfg" for path in sources if path not in paths),
        *(f"lacks {path}, which it links" for path in needed if path not in paths),
        *(f"holds {name} without licenses/{name}.txt" for name in unlicensed),
    ]


if __name__ == "__main__":
    found = [f"{Path(wheel).name} {text}" for wheel in sys.argv[1:] for text in problems(wheel)]
    sys.exit("\n".join(found) or None)
