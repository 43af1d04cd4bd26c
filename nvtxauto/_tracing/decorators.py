"""Wraps a function in one of the same kind, for `annotate`, `Profile` and regions.

The hook lets the program's calls show beneath our functions that have `call_through` in their name.
This module uses neither inspect, functools nor types, since the program may have files so named.
"""

from __future__ import annotations

import _warnings
import sys

from nvtxauto._tracing.annotations import NvtxWarning, annotate, shortcut

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncGenerator, Callable, Generator, Iterator
    from typing import Any, Literal, TypeVar

    Function = Callable[..., Any]
    Wrapped = TypeVar("Wrapped", bound=Function)
    Block = Callable[[], Any]
    Kind = Literal["function", "coroutine", "generator", "async generator"]

_GENERATOR, _COROUTINE, _AWAITABLE_GENERATOR, _ASYNC_GENERATOR = 0x20, 0x80, 0x100, 0x200
_ANNOTATIONS = "__annotate__" if sys.version_info >= (3, 14) else "__annotations__"
_METADATA = ("__module__", "__name__", "__qualname__", "__doc__", "__type_params__", _ANNOTATIONS)


class _NoRange:
    def _ignore(self, *exception: object) -> None:
        pass

    __enter__ = __exit__ = _push = _pop = _ignore


_NO_RANGE: Any = _NoRange()
_FunctionType: Any = type(_NoRange._ignore)
_MethodType: Any = type(_NO_RANGE._ignore)


def name_of(function: object) -> str:
    function = _underlying(function)
    return str(getattr(function, "__name__", type(function).__name__))


def kind_of(function: object) -> Kind:
    flags = _code_flags(function)
    if flags & _ASYNC_GENERATOR:
        return "async generator"
    # inspect.markcoroutinefunction sets this attribute to a bare object.
    marks = (getattr(f, "_is_coroutine_marker", None) for f in (function, _underlying(function)))
    if flags & _COROUTINE or object in map(type, marks):
        return "coroutine"
    return "generator" if flags & _GENERATOR else "function"


def is_flyte_task(target: object) -> bool:
    return _is_instance(target, "flyte._task", "TaskTemplate")


def _is_instance(target: object, module: str, name: str) -> bool:
    return any((base.__module__, base.__name__) == (module, name) for base in type(target).__mro__)


def _inside_task(task: Any, decorator: Function) -> Any:
    """Decorate a Flyte task's function. A wrapper around the task would be no task."""
    from nvtxauto._tracing import flyte_tasks

    return flyte_tasks.decorated(task, decorator)


def _underlying(function: Any) -> Any:
    """Return what a bound method or a `functools.partial` calls in the end."""
    while True:
        if isinstance(function, _MethodType):
            function = function.__func__
        elif _is_instance(function, "functools", "partial"):
            function = function.func
        else:
            return function


def _code_flags(function: object) -> int:
    code = getattr(_underlying(function), "__code__", None)
    return code.co_flags if isinstance(code, type(_code_flags.__code__)) else 0


def wrap(function: Wrapped, block: Block) -> Wrapped:
    """Return a function of the same kind that runs each call inside the context manager `block()`.

    For a generator that is from its first step to its last. A coroutine uses `async with` if the
    manager has `__aenter__`.
    """
    if is_flyte_task(function):
        return _inside_task(function, lambda inner: wrap(inner, block))  # type: ignore[no-any-return]
    kind = kind_of(function)
    if kind == "async generator":
        wrapper = _wrap_async_generator(function, block, _NO_RANGE)
    elif kind == "coroutine":
        wrapper = _wrap_coroutine(function, block)
    elif kind == "generator":
        wrapper = _wrap_generator(function, block)
    else:
        wrapper = _wrap_function(function, block)
    return _imitate(wrapper, function)  # type: ignore[return-value]


def decorate(annotation: annotate, target: Any) -> Any:
    """Return `target` with a range around its work. The C code calls this."""
    if isinstance(target, (staticmethod, classmethod)):
        return type(target)(decorate(annotation, target.__func__))
    if is_flyte_task(target):
        return _inside_task(target, lambda inner: decorate(annotation, inner))
    if isinstance(target, property) and target.fget is not None:
        return target.getter(decorate(annotation, target.fget))
    if isinstance(target, type) or not callable(target):
        what = "class" if isinstance(target, type) else type(target).__name__
        message = f"annotate cannot time a {what} and leaves it as it is: decorate a function"
        _warnings.warn(message, NvtxWarning, stacklevel=2)
        return target

    message, *others = annotation.init_args
    if message is None or type(annotation) is not annotate:
        annotation = annotate(name_of(target) if message is None else message, *others)
    annotation.attributes  # noqa: B018  (looks the message up once, and keeps it registered)

    kind = kind_of(target)
    if kind == "async generator":
        wrapper = _wrap_async_generator(target, _NoRange, annotation)
    elif kind == "coroutine":
        wrapper = _wrap_coroutine(target, lambda: annotation)
    elif kind == "generator":
        wrapper = _annotate_generator(annotation, target)
    elif isinstance(target, (_FunctionType, _MethodType, type(len))):
        wrapper = _annotate_function(annotation, target)
        shortcut(wrapper)
    else:
        return _AnnotatedCallable(annotation, target)
    return _imitate(wrapper, target)


def _imitate(wrapper: Function, function: Function) -> Function:
    # Each wrapper gets a code object of its own: the interpreter specialises, and torch.compile
    # limits recompilations, per code object.
    flags = wrapper.__code__.co_flags | _code_flags(function) & _AWAITABLE_GENERATOR
    wrapper.__code__ = wrapper.__code__.replace(co_flags=flags)
    wrapper.__dict__.update(getattr(function, "__dict__", {}))
    _copy_metadata(wrapper, function)
    return wrapper


def _copy_metadata(wrapper: Any, function: Function) -> None:
    for name in _METADATA:
        if hasattr(function, name):
            setattr(wrapper, name, getattr(function, name))
    wrapper.__wrapped__ = function


def _wrap_function(function: Function, block: Block) -> Function:
    def call_through(*args: Any, **kwargs: Any) -> Any:
        with block():
            return function(*args, **kwargs)

    return call_through


def _wrap_coroutine(function: Function, block: Block) -> Function:
    async def call_through(*args: Any, **kwargs: Any) -> Any:
        manager = block()
        if hasattr(manager, "__aenter__"):
            async with manager:
                return await function(*args, **kwargs)
        else:
            with manager:
                return await function(*args, **kwargs)

    return call_through


def _wrap_generator(function: Function, block: Block) -> Function:
    def call_through(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with block():
            return (yield from function(*args, **kwargs))

    return call_through


def _wrap_async_generator(function: Function, block: Block, around_step: Any) -> Function:
    async def call_through(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with block():
            generator = function(*args, **kwargs)
            step = _first_step(generator)
            while True:
                try:
                    with around_step:
                        produced = [await step]
                except StopAsyncIteration:
                    return
                try:
                    # Popped, so that a large value is not kept alive while this waits.
                    step = generator.asend((yield produced.pop()))
                except BaseException as error:
                    step = generator.athrow(error)

    return call_through


def _first_step(generator: AsyncGenerator[Any, Any]) -> Any:
    """Start a generator without registering it with the event loop.

    A loop that shuts down closes all registered generators at once, and this one would then be
    closed twice: by the loop, and by its wrapper.
    """
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda generator: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _unless_compiled(annotation: annotate) -> annotate:
    return annotation


# torch.compile traces this in place of the function, so that a range does not split its graph.
_unless_compiled.__dict__["_torchdynamo_inline"] = lambda annotation: _NoRange()


def _annotate_function(
    _annotation: annotate, _function: Function, _select: Function = _unless_compiled
) -> Function:
    # `shortcut` replaces this body with C, which reads the first two closure variables.
    def call_through(*args: Any, **kwargs: Any) -> Any:
        timed = _select(_annotation)
        timed._push()
        try:
            return _function(*args, **kwargs)
        finally:
            timed._pop()

    # TorchScript compiles the source of `__wrapped__`, but looks its names up in the wrapper's
    # globals and closure. So the wrapper gets the function's scope, and uses no global of ours.
    scope, inner = globals(), getattr(_function, "__func__", _function)
    if type(inner) is _FunctionType:
        has_closure = set(inner.__code__.co_freevars) - {"__class__"}
        scope = _ClosureScope(inner) if has_closure else inner.__globals__
    code, closure = call_through.__code__, call_through.__closure__
    wrapper: Function = _FunctionType(code, scope, None, None, closure)
    return wrapper


class _ClosureScope(dict[str, object]):
    """Globals for a wrapper, which list a function's closure variables beside its globals."""

    def __init__(self, function: Any) -> None:
        super().__init__(__name__=__name__, __builtins__=function.__builtins__)
        self._cells = dict(zip(function.__code__.co_freevars, function.__closure__, strict=True))
        self._globals = function.__globals__

    def __iter__(self) -> Iterator[str]:
        return iter([*self._globals, *self._cells])

    keys = __iter__  # type: ignore[assignment]

    def __missing__(self, name: str) -> object:
        return self._cells[name].cell_contents if name in self._cells else self._globals[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ({"__name__": __name__},)


def _annotate_generator(annotation: annotate, function: Function) -> Function:
    def call_through(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        return (yield from _Steps(annotation, function(*args, **kwargs)))

    return call_through


class _Steps:
    """A generator with a range around each step, which leaves out its consumer's time."""

    __slots__ = ("annotation", "generator")

    def __init__(self, annotation: annotate, generator: Generator[Any, Any, Any]) -> None:
        self.annotation = annotation
        self.generator = generator

    def __iter__(self) -> _Steps:
        return self

    def _send_call_through(self, value: object = None) -> Any:
        with self.annotation:
            return self.generator.send(value)

    def _throw_call_through(self, *error: Any) -> Any:
        with self.annotation:
            return self.generator.throw(*error)

    def _close_call_through(self) -> None:
        with self.annotation:
            self.generator.close()

    __next__ = send = _send_call_through
    throw = _throw_call_through
    close = _close_call_through


class _AnnotatedCallable:
    """A callable object, such as a cached function or a model, whose attributes stay in reach."""

    def __init__(self, annotation: annotate, target: Any) -> None:
        self._annotation = annotation
        self._call = _annotate_function(annotation, target)
        _copy_metadata(self, target)

    def _call_through(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    __call__ = _call_through

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        bind = getattr(type(self.__wrapped__), "__get__", None)
        if instance is None or bind is None:
            return self
        return _AnnotatedCallable(self._annotation, bind(self.__wrapped__, instance, owner))

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return _AnnotatedCallable, (self._annotation, self.__wrapped__)
