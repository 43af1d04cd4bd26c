"""Time in a just-in-time compiler: at the start, or again and again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nvtxauto._analysis.findings import NOTABLE, Finding, make, words_of
from nvtxauto._analysis.frames import Frame
from nvtxauto._analysis.losses import LOADING, Loss, Place, Process, add_up
from nvtxauto._base.text import duration

KIND = "compilation"
FINAL = True

# All that these modules run is compiling. Others, such as torch._dynamo.eval_frame, also run what
# was compiled.
_MODULES = ("torch._dynamo.convert_frame", "triton.compiler.compiler", "numba.core.compiler")
_PACKAGES = ("torch._inductor.compile_fx", "torch._functorch", "jax._src", "cupy.cuda.compiler")
_WORDS = {"compile", "compiling", "compilation", "recompile", "recompilation"}
_FIRST = (
    "This is paid once a process. Keep the compiler's cache between runs, for PyTorch by pointing "
    "TORCHINDUCTOR_CACHE_DIR at a folder that lasts, or compile only the block that repeats."
)
_AGAIN = (
    "Find what changes from call to call: TORCH_LOGS=recompiles or JAX_LOG_COMPILES=1 says. Pad "
    "inputs to a few shapes or pass dynamic=True, and pass changing numbers as tensors."
)


def claims(frame: Frame) -> bool:
    if not frame.automatic:
        return frame.kind == "range" and bool(words_of(frame) & _WORDS)
    if frame.qualname == "<module>":
        return False
    if frame.module.startswith(_MODULES):
        return not frame.qualname.startswith("CompiledKernel")  # Triton's launcher
    is_compilers = frame.module.startswith(_PACKAGES) or frame.module == "torch"
    return is_compilers and bool(words_of(frame) & _WORDS)


def find(process: Process, claimed: Sequence[Loss]) -> Iterator[Finding]:
    first, again = [], []
    for loss in claimed:
        timing = process.timings.get(loss.row)
        if not (timing and claims(process.paths.frame(loss.row))):
            first.append(loss)
            continue
        # Before the first step nothing is queued, so the GPU is idle all through that compilation.
        first_ns = min(timing.total_ns - timing.later_ns, loss.lost_ns)
        # Ranges that overlap beneath the compiler count twice in the loss, but not in its calls.
        again_ns = min(timing.later_ns, loss.lost_ns - first_ns)
        again.append(loss.part(again_ns)._replace(early_ns=0, late_ns=0))
        start, end = timing.first_start, timing.first_end
        first.append(loss.part(first_ns)._replace(worst_start=start, worst_end=end))
    if place := _largest(process, again, warm_up=False):
        evidence = (
            f"After the first step the compiler ran again, for {duration(place.loss.lost_ns)}."
        )
        yield make(process, place, KIND, place.loss.lost_ns, "Recompiling", evidence, _AGAIN)
    if place := _largest(process, first, warm_up=True):
        evidence = (
            f"The compiler ran for {duration(place.loss.lost_ns)} up to the first step's end."
        )
        yield make(process, place, KIND, place.loss.lost_ns, "Compiling", evidence, _FIRST, True)
    place = process.main_place(process.losses(LOADING), lambda loss: loss.steady_ns)
    if place and place.loss.recurs and process.matters(place.loss.steady_ns, NOTABLE):
        evidence = f"CUDA loaded new kernels {place.loss.steady_times:,} times after the warm-up."
        yield make(process, place, KIND, place.loss.steady_ns, "Loading kernels", evidence, _AGAIN)


def _largest(process: Process, losses: Sequence[Loss], warm_up: bool) -> Place | None:
    losses = [loss for loss in losses if loss.lost_ns]
    if not losses:
        return None
    total = add_up(losses)
    if process.stands_out(total, total.lost_ns, NOTABLE, warm_up):
        return process.main_place(losses, lambda loss: loss.lost_ns)
    return None
