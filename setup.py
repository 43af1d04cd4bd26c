"""Describes the C extensions. The package's metadata is in setup.cfg."""

import os
import sys
from glob import glob

from setuptools import Extension, setup


def nvtx_headers() -> str:
    """Return the folder that holds nvtx3/."""
    if "NVTX_INCLUDE_DIR" in os.environ:
        folders = [os.environ["NVTX_INCLUDE_DIR"]]
    else:
        folders = [found for root in sys.path for found in glob(f"{root}/nvidia/*/include")]
        folders.append(os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/include")
    for folder in folders:
        if os.path.exists(f"{folder}/nvtx3/nvToolsExtPayload.h"):
            return folder
    sys.exit(
        f"error: no nvtx3/nvToolsExtPayload.h in {', '.join(folders)}. Run "
        "`pip install nvidia-nvtx`, or set NVTX_INCLUDE_DIR to the headers of NVTX 3.3 or later."
    )


def extension(name: str, folders: str, libraries: str = "") -> Extension:
    """Describe a shared object made of every C file in `folders`, which are under src/."""
    flags = ["-std=c11", "-O2", "-Wall", "-Wextra", "-fvisibility=hidden", "-pthread"]
    return Extension(
        f"nvtxauto.{name}",
        sources=sorted(
            path for folder in [*folders.split(), "support"] for path in glob(f"src/{folder}/*.c")
        ),
        depends=glob("src/**/*.h", recursive=True),
        include_dirs=["src"],
        define_macros=[("_GNU_SOURCE", "1")],
        libraries=["dl", "m", *libraries.split()],
        extra_compile_args=[*flags, "-isystem", nvtx_headers()],
        extra_link_args=["-pthread"],
    )


EXTENSIONS = {
    "_hook": ("hook hook/manual",),
    "_recorder": ("recorder",),
    "_convert": ("trace/convert trace/convert/binding", "sqlite3"),
    "_trace": ("trace/reports/binding trace/reports trace/read trace/model", "sqlite3"),
    "_calltree": ("trace/calltree/binding trace/calltree trace/model",),
    "_timeline": ("trace/timeline/binding trace/timeline trace/model",),
}
setup(
    ext_modules=[
        extension(name, *parts)
        for name, parts in EXTENSIONS.items()
        if glob(f"src/{parts[0].split()[0]}/*.c")
    ],
    options={"build_ext": {"parallel": 2}},
)
