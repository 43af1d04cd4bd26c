"""Describes and builds the C extensions. The package's metadata is in setup.cfg."""

import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from glob import glob
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

if os.name == "nt":
    sys.exit(
        "error: nvtxauto cannot be built from source on Windows. Install its wheel for 64-bit "
        "CPython 3.10 to 3.14, as in `pip install nvtxauto-VERSION-cp313-cp313-win_amd64.whl`. "
        "`make dist-windows` builds the wheels, on Linux."
    )

# The folder of the Windows Python that tools/windows builds for. It also names the compiler.
WINDOWS_PYTHON = os.environ.get("NVTXAUTO_WINDOWS_PYTHON")
SYSTEM = "windows" if WINDOWS_PYTHON else "linux"
# Each extension is its files and every C file in its folders under src/, and in SUPPORT.
SUPPORT = ["support", "support/os", f"support/os/{SYSTEM}"]
EXTENSIONS = {
    "_hook": "hook hook/backends hook/functions hook/calls hook/delivery hook/manual hook/python",
    "_system": f"system support/os/{SYSTEM}/binding",
    "_cuda": "cuda",
    "_recorder": "recorder",
    "_convert": "trace/convert/binding trace/convert trace/model",
    "_torch": "trace/torch/binding trace/torch trace/model "
    "trace/convert/database.c trace/convert/events.c trace/convert/pages.c",
    "_trace": "trace/reports/binding trace/reports trace/read trace/gpu trace/model",
    "_calltree": "trace/calltree/binding trace/calltree trace/gpu trace/model",
    "_calls": "trace/calls/binding trace/calls trace/calltree trace/gpu trace/model "
    "trace/reports/samples.c trace/reports/table.c",
    "_timeline": "trace/timeline/binding trace/timeline trace/model",
}
USE_SQLITE = ("nvtxauto._native._convert", "nvtxauto._native._torch", "nvtxauto._native._trace")
FLAGS = ["-std=c11", "-Wall", "-Wextra"]
LINUX_FLAGS = ["-D_GNU_SOURCE", "-fvisibility=hidden", "-pthread"]
LIBRARIES = ["advapi32", "bcrypt", "ntdll"] if WINDOWS_PYTHON else ["dl", "m", "rt", "pthread"]
# Used where the compiler has them. Each traced call reads a thread-local variable and calls into
# other shared objects: these save a call to __tls_get_addr and a jump through the PLT.
FASTER_CALLS = ["-mtls-dialect=gnu2", "-fno-plt"]

NO_COMPILER = """\
building nvtxauto needs a C compiler and Python's headers. Install them:
  Debian, Ubuntu:  apt-get install gcc libc6-dev python3-dev
  Fedora, RHEL:    dnf install gcc python3-devel
  conda:           conda install -c conda-forge c-compiler"""
NO_SQLITE = """\
building nvtxauto needs SQLite's header and library. Install them:
  Debian, Ubuntu:  apt-get install libsqlite3-dev
  Fedora, RHEL:    dnf install sqlite-devel
  conda:           conda install -c conda-forge libsqlite
For a copy elsewhere, set CPPFLAGS=-IPREFIX/include and LDFLAGS=-LPREFIX/lib."""


def nvtx_headers() -> Path:
    """Return the folder that holds nvtx3/: the one asked for, NVIDIA's package, or CUDA's."""
    if os.environ.get("NVTX_INCLUDE_DIR"):
        folders = [Path(os.environ["NVTX_INCLUDE_DIR"])]
    else:
        folders = [found for root in sys.path for found in Path(root).glob("nvidia/*/include")]
        folders.append(Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda", "include"))
    for folder in folders:
        # PyTorch's dependencies and CUDA 12 bring older headers, which have no batches.
        header = folder / "nvtx3/nvToolsExtPayload.h"
        if header.is_file() and b"nvtxEventBatchSubmit" in header.read_bytes():
            return folder
    sys.exit(
        f"error: no headers of NVTX 3.3 or later in {', '.join(map(str, folders))}. Run "
        "`pip install nvidia-nvtx`, or set NVTX_INCLUDE_DIR to the folder that holds nvtx3/."
    )


def yyjson_source() -> Path:
    """Return the folder that holds the JSON parser's source: the one asked for, or its package."""
    asked = os.environ.get("YYJSON_SOURCE_DIR")
    for folder in [Path(asked)] if asked else [Path(root, "yyjson") for root in sys.path]:
        if (folder / "yyjson.c").is_file() and (folder / "yyjson.h").is_file():
            return folder
    sys.exit(
        f"error: no yyjson.c and yyjson.h in {asked or 'the installed packages'}. Run "
        "`pip install yyjson==4.0.6`, or set YYJSON_SOURCE_DIR to the folder that holds them."
    )


class BuildExtensions(build_ext):
    """Compiles each C file once, on all cores, however many extensions it is linked into."""

    def finalize_options(self) -> None:
        # An editable install would compile in a temporary folder, and the next build start anew.
        self.build_temp = self.build_temp or f"build/objects{self.get_ext_filename('')}"
        super().finalize_options()

    def build_extensions(self) -> None:
        if not sys.platform.startswith("linux"):
            sys.exit("error: nvtxauto runs on Linux and Windows only.")
        self.mkpath(self.build_temp)
        self.flags = self.choose_flags()
        sources = sorted({path for extension in self.extensions for path in extension.sources})
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            objects = dict(zip(sources, pool.map(self.compile, sources), strict=True))
        for extension in self.extensions:
            self.link(extension, [objects[source] for source in extension.sources])

    def choose_flags(self) -> list[str]:
        """Return the flags for every file, or exit with the package that is missing."""
        # -I, because conda passes its own folder, which may hold an older NVTX, with -isystem.
        flags = [*FLAGS, "-Isrc", f"-I{nvtx_headers()}", "-isystem", str(yyjson_source())]
        if "-O" not in os.environ.get("CFLAGS", ""):
            flags.append("-O2")
        if WINDOWS_PYTHON:
            self.compiler.include_dirs = [f"{WINDOWS_PYTHON}/include"]
            self.compiler.library_dirs = []
            return flags
        flags += LINUX_FLAGS
        if Path(sys.base_prefix, "conda-meta").is_dir():
            # Use the SQLite that this Python's sqlite3 module loads, active environment or not.
            flags += ["-isystem", f"{sys.base_prefix}/include"]
        self.require("#include <Python.h>\nint main(void) { return 0; }", flags, NO_COMPILER)
        program = "#include <sqlite3.h>\nint main(void) { return !sqlite3_libversion(); }"
        self.require(program, [*flags, "-lsqlite3"], NO_SQLITE)
        program = "int main(void) { return 0; }"
        return flags + [flag for flag in FASTER_CALLS if not self.probe(program, ["-Werror", flag])]

    def require(self, program: str, flags: list[str], remedy: str) -> None:
        complaint = self.probe(program, flags)
        if complaint:
            sys.exit(f"{complaint}\nerror: {remedy}")

    def probe(self, program: str, flags: list[str]) -> str:
        """Build a small program as an extension would be. Return why that failed, or nothing."""
        source = Path(self.build_temp, "probe.c")
        source.write_text(program + "\n")
        command = [*self.compiler.linker_so, "-fPIC", source, "-o", source.with_suffix(".so")]
        command += [f"-I{folder}" for folder in self.include_dirs]
        command += [f"-L{folder}" for folder in self.library_dirs]
        try:
            result = subprocess.run([*command, *flags], capture_output=True, errors="replace")
        except OSError as error:
            return str(error)
        return "" if result.returncode == 0 else f"{command[0]} failed:\n{result.stderr}"

    def compile(self, source: str) -> str:
        """Return the object file of `source`. It is kept while its inputs and command stand."""
        [target] = self.compiler.object_filenames([source], output_dir=self.build_temp)
        # The compiler lists the files that it read: "target: source header header ...".
        listing = Path(target + ".d")
        inputs = listing.read_text().partition(":")[2] if listing.exists() else source
        flags = [*self.flags, "-MMD", "-MF", str(listing)]
        self.make(
            target,
            shlex.split(inputs.replace("\\\n", " ")),
            [self.compiler.compiler_so, self.include_dirs, flags],
            lambda: self.compiler.compile([source], self.build_temp, extra_postargs=flags),
        )
        return target

    def make(
        self, target: str, inputs: list[str], command: object, build: Callable[[], object]
    ) -> None:
        """Call `build` unless `target` was made by this command since its inputs last changed."""
        record = Path(self.build_temp, "commands", target.replace("/", "-"))
        with suppress(FileNotFoundError):
            current = record.stat().st_mtime >= max(map(os.path.getmtime, inputs))
            current = current and record.read_text() == repr(command) and os.path.exists(target)
            if current and not self.force:
                return
        for stale in record, Path(target):
            stale.parent.mkdir(parents=True, exist_ok=True)
            stale.unlink(missing_ok=True)
        # Written first, so that a file saved during the build is newer than the record.
        pending = record.with_suffix(".pending")
        pending.write_text(repr(command))
        build()
        pending.rename(record)

    def link(self, extension: Extension, objects: list[str]) -> None:
        built = self.get_ext_fullpath(extension.name)
        libraries = [*LIBRARIES, *(["sqlite3"] if extension.name in USE_SQLITE else [])]
        self.make(
            built,
            objects,
            [self.compiler.linker_so, objects, libraries],
            lambda: self.compiler.link_shared_object(objects, built, libraries=libraries),
        )
        # In a checkout, `python -m nvtxauto` imports the sources rather than the installed
        # package, so they need the extensions too.
        self.copy_file(built, "nvtxauto/_native")
        if WINDOWS_PYTHON and extension.name in USE_SQLITE:
            # Under its own name it would take the place of Python's copy, or yield to that.
            for folder in os.path.dirname(built), "nvtxauto/_native":
                library = f"{WINDOWS_PYTHON}/Library/bin/sqlite3.dll"
                self.copy_file(library, f"{folder}/nvtxauto-sqlite3.dll")


def describe(name: str, folders: str) -> Extension:
    every_folder = [*folders.split(), *SUPPORT]
    patterns = [place if place.endswith(".c") else f"{place}/*.c" for place in every_folder]
    sources = [path for pattern in patterns for path in glob(f"src/{pattern}")]
    return Extension(f"nvtxauto._native.{name}", sorted(sources))


setup(
    ext_modules=[describe(name, folders) for name, folders in EXTENSIONS.items()],
    cmdclass={"build_ext": BuildExtensions},
)
