"""Checks that wheels hold every file of the package, and a licence for each bundled library."""

import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def problems(wheel: str) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        paths = [Path(name) for name in archive.namelist() if not name.endswith("/")]
    sources = [
        path.relative_to(ROOT)
        for path in (ROOT / "nvtxauto").rglob("*")
        if path.is_file() and path.suffix not in (".pyc", ".so")
    ]
    # auditwheel stores libNAME as nvtxauto.libs/libNAME-HASH.so.
    bundled = [path.name.split("-")[0][3:] for path in paths if path.parent.name == "nvtxauto.libs"]
    licences = {path.stem for path in paths if path.parts[0].endswith(".dist-info")}
    return [f"lacks {path}: list it in setup.cfg" for path in sources if path not in paths] + [
        f"holds {name} without licenses/{name}.txt"
        for name in ["nvtx", "yyjson", *bundled]
        if name not in licences
    ]


if __name__ == "__main__":
    found = [f"{Path(wheel).name} {text}" for wheel in sys.argv[1:] for text in problems(wheel)]
    sys.exit("\n".join(found) or None)
