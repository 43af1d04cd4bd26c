"""What the names in a trace of PyTorch's profiler mean. Each distinct name is looked at once."""

from __future__ import annotations

import builtins
import gc
import os
import re
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

# PyTorch cuts the import root off each path, so an installed package is known only by its name.
_LIBRARIES = frozenset(
    """
    IPython PIL _distutils_hack _pytest absl accelerate aiohttp albumentations anyio apex attr
    bitsandbytes boto3 botocore click cloudpickle colossalai comet_ml composer cupy cutlass cv2
    datasets debugpy decorator deepspeed detectron2 dgl diffusers dill einops fairscale fairseq
    fastai fastapi fbgemm_gpu filelock fire flash_attn flashinfer fsspec functorch google grpc h5py
    horovod httpx huggingface_hub hydra ignite ipykernel ipykernel_launcher jax jinja2 joblib
    jupyter_client kornia librosa liger_kernel lightning lightning_fabric lightning_utilities loguru
    markupsafe matplotlib megatron mlflow mmcv mmengine monai mpi4py mpmath msgspec multiprocess
    nemo networkx numba numpy nvidia nvtx nvtxauto omegaconf optree packaging pandas peft
    pkg_resources pluggy psutil pyarrow pydantic pytest pytorch_lightning ray regex requests rich
    safetensors scipy sentence_transformers sentry_sdk setuptools sglang six sklearn starlette sympy
    tensorboard tensorboardX tensordict tensorflow tiktoken timm tokenizers torch torch_geometric
    torch_xla torchao torchaudio torchdata torchgen torchmetrics torchrec torchtext torchtnt
    torchvision tornado tqdm traitlets transformer_engine transformers triton trl typer
    typing_extensions urllib3 uvicorn uvloop vllm wandb webdataset wrapt xformers yaml zmq
    """.split()
)
_PYTHON_CALL = re.compile(r"(.*)\((-?\d{1,9})\): (.*)", re.DOTALL)
_C_CALL = re.compile(r"<built-in (?:function|method) (\S+?)(?:>| of (.*))")
_INSTALLED = re.compile(
    r"/(?:site|dist)-packages/|/torchinductor_[^/]*/|/lib/python3[.\dt]*/(?!\w+-p)"
)
# On Windows the standard library is in a folder whose name a project may use too.
_IN_WINDOWS_LIBRARY = re.compile(r"(Lib|(?:\w:|/)/.*/[Ll]ib)/((\w+)[./].*)")
_MODULE_PREFIX = "nn.Module: "
# What JSON makes of the unescaped backslashes in `torch\nn\functional.py`.
_WINDOWS_PATH = str.maketrans(
    {"\\": "/", "\b": "/b", "\f": "/f", "\n": "/n", "\r": "/r", "\t": "/t"}
)

# In the order of nsys's numbers.
COPY_KINDS = {
    "UNKNOWN": "Unknown",
    "HTOD": "Host-to-Device",
    "DTOH": "Device-to-Host",
    "HTOA": "Host-to-Array",
    "ATOH": "Array-to-Host",
    "ATOA": "Array-to-Array",
    "ATOD": "Array-to-Device",
    "DTOA": "Device-to-Array",
    "DTOD": "Device-to-Device",
    "HTOH": "Host-to-Host",
    "PTOP": "Peer-to-Peer",
}
MEMORY_KINDS = (
    *("Pageable", "Pinned", "Device", "Array", "Managed"),
    *("Device Static", "Managed Static", "Unknown"),
)
_COPY = re.compile(r"(?:Memcpy |Copy)([HDAP])[a-z]*?(?:to|To|2)([HDAP])")
_MEMORY = re.compile(r"Mem(?:cpy|set)[^(]*\((?:(.*) -> )?(.*)\)")
_BRACKETED = re.compile(r"<[^<>()]*>|\([^<>()]*\)")


class Function(NamedTuple):
    """The category of a function's ranges, and the fields of its fact (docs/formats.md)."""

    category: str
    name: str
    module: str
    qualname: str
    file: str = ""
    line: int = 0
    flags: str = ""

    @property
    def starts_thread(self) -> bool:
        return (self.module, self.qualname) == ("threading", "_bootstrap")


def functions_named(names: Sequence[str]) -> list[Function]:
    """Return what each event of the category `python_function` stands for."""
    calls = [_PYTHON_CALL.fullmatch(name) for name in names]
    # An import starts at its first line. Only a body that was running already states a later one.
    scripts = {call[1] for call in calls if call and call[3] == "<module>" and int(call[2]) > 1}
    return [
        _python_function(call[1], max(int(call[2]), 0), call[3], call[1] in scripts)
        if call
        else _other_function(name)
        for name, call in zip(names, calls, strict=True)
    ]


def _python_function(file: str, line: int, qualname: str, in_script: bool) -> Function:
    if file.endswith(".py"):
        file = file.translate(_WINDOWS_PATH)
    *root, path = _INSTALLED.split(file)
    found = None if root else _IN_WINDOWS_LIBRARY.fullmatch(file)
    if found and found[3] in sys.stdlib_module_names:
        root, path = [found[1]], found[2]
    if not root and re.match(r"(\w:)?/", path):
        path = path.rpartition("/")[2]
    module = path.removeprefix("<frozen ").removesuffix(">") if "<frozen " in path else path
    module = module.removesuffix(".py").removesuffix("/__init__").replace("/", ".").lstrip(".")
    package = module.partition(".")[0]
    if path.startswith(("<ipython-input", "<stdin>")) or "/ipykernel_" in file:
        own, module, package = True, "__main__", "__main__"
    elif package.startswith("<") or not (in_script or path.endswith((".py", ">"))):
        # For code that was compiled from text, PyTorch may give any string as the file.
        own, module, package = False, "<generated>", "<generated>"
    elif in_script:
        own = not root and package not in _LIBRARIES
        module = package = "__main__"
    elif package in sys.stdlib_module_names and (root or path == file):
        own, package = False, "stdlib"
    else:
        own = not root and package not in _LIBRARIES
    name = f"{path}:{line}({qualname})"
    return Function(package, name, module, qualname, file, line, "own" if own else "")


def _other_function(name: str) -> Function:
    if name.startswith(_MODULE_PREFIX):
        name = name.removeprefix(_MODULE_PREFIX)
        return Function("layer", name, "", name, flags="layer")
    if name == "Python GC":
        return Function("gc", "gc.collect", "gc", "gc.collect")
    call = _C_CALL.fullmatch(name)
    name, owner = call.groups() if call else (name, "")
    if owner is None:  # a function, whose module the trace does not name
        found = (vars(module).get(name) for module in (builtins, time, gc, os))
        module = owner = next((f.__module__ for f in found if type(f) is type(len)), "")
    elif owner in ("type", "PyCapsule") or owner.startswith("pybind11_"):
        module = owner = ""  # these hold the functions of an extension, as `type` does `torch.add`
    elif "." in owner:
        module = owner.rpartition(".")[0]
    else:
        module = "torch" if owner == "Tensor" else "builtins" if hasattr(builtins, owner) else ""
    name = f"{owner}.{name}" if owner else name
    package = module.partition(".")[0]
    category = "stdlib" if package in sys.stdlib_module_names else package or "built-in"
    return Function(category, name, module, name, flags="c")


def gpu_work_named(name: str) -> tuple[str, int, int, int]:
    """Return a kernel's short name, and nsys's numbers for a copy's direction and memories.

    ROCm says `Host`, and not whether that memory is pinned.
    """
    copy, memory = _COPY.match(name), _MEMORY.match(name[:100])
    direction = f"{copy[1]}TO{copy[2]}" if copy else ""
    source, target = (
        MEMORY_KINDS.index(kind if kind in MEMORY_KINDS else "Unknown")
        for kind in (memory.groups() if memory else ("", ""))
    )
    number = list(COPY_KINDS).index(direction) if direction in COPY_KINDS else 0
    return _short_name(name), number, source, target


def _short_name(name: str) -> str:
    """Return `fill` for `void at::native::fill<float>(int)`."""
    bare = name
    for _ in range(50):
        bare, removed = _BRACKETED.subn("", bare)
        if not removed:
            break
    if bare == name and "::" not in name:
        return name
    words = re.split("[<(]", bare)[0].replace("::", " ").split()
    return words[-1] if words else name
