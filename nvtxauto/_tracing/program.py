"""Runs a script, a module or code in this interpreter, as `python` itself would."""

from __future__ import annotations

import builtins
import marshal
import os
import sys

from nvtxauto._base import system
from nvtxauto._base.errors import Error, OptionError
from nvtxauto._base.text import quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib import _bootstrap, _bootstrap_external
    from types import CodeType, TracebackType
else:
    import _frozen_importlib as _bootstrap
    import _frozen_importlib_external as _bootstrap_external

_PYC_HEADER = 16


def again(command: str, words: list[str]) -> list[str]:
    """Return the command line of an nvtxauto that runs `words`, with no options of its own."""
    return [*_interpreter_command(), "-m", "nvtxauto", command, "--no-config", *words]


def _interpreter_command() -> list[str]:
    """Return this interpreter with the flags that it was given, such as -u or -X dev."""
    words = sys.orig_argv[1:]
    kept = [sys.executable]
    while words and words[0].startswith("-") and words[0] not in ("-", "--"):
        word = words.pop(0)
        if word.startswith("--"):
            kept += [word, words.pop(0)] if word == "--check-hash-based-pycs" else [word]
            continue
        end = next((i for i, letter in enumerate(word) if letter in "mcWX"), len(word))
        if word[end : end + 1] in ("m", "c"):
            return [*kept, word[:end]] if end > 1 else kept
        kept += [word, words.pop(0)] if end == len(word) - 1 else [word]
    return kept


def is_read_once(words: list[str]) -> bool:
    """Is the script standard input or a pipe? Then making a `Program` uses it up."""
    script = words[words[0] == "--"]
    return script == "-" or _is_stream(script)


def _is_stream(path: str) -> bool:
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


class Program:
    """The program that `words` name. Making one finds and compiles it, and runs none of it."""

    def __init__(self, words: list[str]) -> None:
        self._words = words
        self._main = type(sys)("__main__")
        self._names = vars(self._main)
        self._names.update(__builtins__=builtins, __loader__=_bootstrap.BuiltinImporter)
        if sys.version_info < (3, 14):
            self._names["__annotations__"] = {}
        self._code: CodeType | None = None
        self._module: str | None = None
        self._path = list(sys.path)
        first, *rest = words
        if first[:2] in ("-m", "-c"):
            flag = first[:2]
            if first == flag and not rest:
                raise OptionError(f"{flag} needs {'a module' if flag == '-m' else 'code'} after it")
            target = first[2:] or rest.pop(0)
            self._argv = [flag, *rest]
            (self._find_module if flag == "-m" else self._read_code)(target)
        else:
            self._argv = rest if first == "--" else list(words)
            self._find_script(self._argv[0])

    def command(self) -> list[str]:
        """Return the command line that starts the program without nvtxauto."""
        return [sys.orig_argv[0], *_interpreter_command()[1:], *self._words]

    def run(self) -> None:
        if self._code is None:
            import runpy
        sys.orig_argv = self.command()
        sys.argv[:] = self._argv
        sys.modules["__main__"] = self._main
        sys.path[:] = self._path
        try:
            if self._code is not None:
                exec(self._code, self._names)
            else:
                # What `python -m` calls, so that messages and tracebacks are the same.
                run_module = runpy._run_module_as_main  # type: ignore[attr-defined]
                run_module(self._module or "__main__", self._module is not None)
        except SystemExit:
            raise
        except BaseException:
            _hide_our_frames()
            raise

    def _lead_path(self, entry: str, always: bool = False) -> None:
        """Replace the entry of `sys.path` that Python added for the launcher."""
        if not getattr(sys.flags, "safe_path", sys.flags.isolated):
            self._path[0] = entry
        elif always:
            self._path.insert(0, entry)

    def _find_module(self, name: str) -> None:
        from importlib.util import find_spec

        self._module = name
        self._lead_path(os.getcwd())
        top = name.partition(".")[0]
        # Looking any deeper would import the package, which belongs in the trace.
        ours, sys.path = sys.path, self._path
        try:
            found = top and (top in sys.modules or find_spec(top))
        finally:
            sys.path = ours
        if not found:
            raise Error(f"no module named {name!r} in {sys.executable}: check the name after -m")

    def _read_code(self, source: str) -> None:
        self._lead_path("")
        if sys.version_info >= (3, 14) and source[:1].isspace():
            from textwrap import dedent

            source = dedent(source)
        self._code = _compile(source + "\n", "<string>")
        if sys.version_info >= (3, 13):
            import linecache

            # Lets tracebacks quote the code. Early 3.13 releases file it by name.
            key = self._code if hasattr(linecache, "_interactive_cache") else "<string>"
            vars(linecache)["_register_code"](key, source + "\n", "<string>")

    def _find_script(self, script: str) -> None:
        path, folder = system.script_places(script)
        if script == "-":
            self._lead_path(folder)
            self._set_file("<stdin>")
            self._code = _compile(sys.stdin.buffer.read(), "<stdin>")
            return
        if script == "." and sys.version_info >= (3, 11):
            path = os.getcwd()
        if _holds_main(path):
            self._lead_path(path, always=True)
            return
        try:
            with open(path, "rb") as file:
                data = file.read()
        except OSError as error:
            raise Error(f"cannot run {quoted(script)}: {error.strerror}. Check its path") from None
        self._lead_path(folder)
        self._set_file(path)
        magic = _bootstrap_external.MAGIC_NUMBER
        if path.endswith(".pyc") or data.startswith(magic):
            self._names["__loader__"] = _bootstrap_external.SourcelessFileLoader("__main__", path)
            self._code = _load_compiled(script, data, magic)
        else:
            self._names["__loader__"] = _bootstrap_external.SourceFileLoader("__main__", path)
            self._code = _compile(data, path)

    def _set_file(self, path: str) -> None:
        self._names["__file__"] = path
        if sys.version_info < (3, 15):
            self._names["__cached__"] = None


def _holds_main(path: str) -> bool:
    """Is `path` a directory or an archive? Then it must have a `__main__`."""
    if _is_stream(path):
        return False
    for hook in sys.path_hooks:
        try:
            finder = hook(path)
        except ImportError:
            continue
        if finder.find_spec("__main__") is None:
            raise Error(f"cannot run {path}: it has no __main__.py. Name a script in it")
        return True
    return False


def _compile(source: str | bytes, name: str) -> CodeType:
    try:
        return system.compile_program(source, name)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        sys.excepthook(type(error), error.with_traceback(None), None)
        sys.exit(1)


def _load_compiled(script: str, data: bytes, magic: bytes) -> CodeType:
    try:
        code = marshal.loads(data[_PYC_HEADER:]) if data.startswith(magic) else None
    except (EOFError, ValueError, TypeError):
        code = None
    if not isinstance(code, type(_compile.__code__)):
        cause = "it is damaged or for another Python"
        raise Error(f"cannot run {quoted(script)}: {cause}. Run its source")
    return code


def _hide_our_frames() -> None:
    """Let Python handle the exception in flight, with a traceback that starts in the program.

    Python thus sets the exit status, or dies of SIGINT, as it would have without us.
    """
    theirs = getattr(sys, "excepthook", sys.__excepthook__)

    def once(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
        sys.excepthook = theirs
        while frames and frames.tb_frame.f_code is not Program.run.__code__:
            frames = frames.tb_next
        error.__traceback__ = sys.last_traceback = frames = frames and frames.tb_next
        try:
            theirs(kind, error, frames)
        except BaseException as failure:
            failure.__traceback__ = failure.__traceback__ and failure.__traceback__.tb_next
            raise

    sys.excepthook = once
