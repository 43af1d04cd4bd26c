# What the scripts in tools/ and .ci/ share. Sourced, not run.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=${NVTXAUTO_TEST_TOOLS:-$HOME/.cache/nvtxauto-ci}
PYTHON=${PYTHON:-python3}
BIOME=2.4
# GCC would reach each thread-local variable through a function, so clang compiles for Windows.
FOR_WINDOWS=(--target=x86_64-w64-mingw32 -nostdlibinc -idirafter /usr/x86_64-w64-mingw32/include)
# Older runtimes do not lock their allocator for a fork, so a child of a threaded program can hang.
SANITIZERS=$TOOLS/libsanitizer-15

fail() {
    echo "error: $*" >&2
    exit 2
}

python_headers() {
    "$1" -c 'import sysconfig; print(sysconfig.get_path("include"))'
}

# The folder that holds nvtx3/. It is found through $PYTHON.
nvtx_headers() {
    echo "${NVTX_INCLUDE_DIR:-$("$PYTHON" -c 'from importlib.metadata import files
print(next(f.locate().parents[1] for f in files("nvidia-nvtx") if f.name == "nvToolsExt.h"))')}"
}

# The folder that holds yyjson.c and yyjson.h, found in the same way.
yyjson_source() {
    echo "${YYJSON_SOURCE_DIR:-$("$PYTHON" -c 'from importlib.metadata import distribution
print(distribution("yyjson").locate_file("yyjson"))')}"
}

# c_flags PYTHON: how to check a file of src/ against that Python.
c_flags() {
    printf '%s\n' -std=c11 -D_GNU_SOURCE -Wall -Wextra -Werror -Isrc \
        -isystem "$(nvtx_headers)" -isystem "$(yyjson_source)" -isystem "$(python_headers "$1")"
}

# The repository's files that match the patterns, with new ones and without deleted ones.
project_files() {
    comm -z -23 <(git ls-files -z -co --exclude-standard -- "$@" | sort -zu) \
        <(git ls-files -z --deleted | sort -zu)
}

# copy_checkout FOLDER: the work tree as a new repository, with nothing built.
copy_checkout() {
    mkdir -p "$1"
    (cd "$ROOT" && project_files | xargs -0 cp --parents -t "$1")
    git -C "$1" -c init.defaultBranch=main init --quiet
    git -C "$1" add --all
    git -C "$1" -c user.name=nvtxauto -c user.email= -c commit.gpgsign=false commit -qm Copy
}
