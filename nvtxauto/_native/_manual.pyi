"""The types of src/hook/manual. Only for type checkers: at run time these are in `_hook`."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar, final

from typing_extensions import Unpack

_Text: TypeAlias = str | bytes | None
_Message: TypeAlias = _Text | RegisteredString
_Color: TypeAlias = str | int | Sequence[float] | None
_Category: TypeAlias = str | int | None
_Function = TypeVar("_Function", bound=Callable[..., Any])
_Annotate = TypeVar("_Annotate", bound=annotate)
_Sampler = TypeVar("_Sampler", bound=Sampler)

class NvtxWarning(UserWarning): ...

@final
class DomainHandle:
    @property
    def name(self) -> str: ...
    def enabled(self) -> bool: ...

@final
class RegisteredString:
    def __new__(cls, domain: DomainHandle, string: _Text) -> RegisteredString: ...
    @property
    def string(self) -> str: ...
    @property
    def domain(self) -> DomainHandle: ...
    @property
    def handle(self) -> RegisteredString: ...

@final
class EventAttributes:
    message: Any  # takes a message, and gives a RegisteredString or None
    color: _Color
    category: Any  # takes a name or a number, and gives a number
    payload: object
    def __new__(
        cls,
        domain: Domain,
        message: _Message = None,
        color: _Color = None,
        category: _Category = None,
        payload: object = None,
    ) -> EventAttributes: ...

class Domain:
    def __init__(self, name: _Text = None) -> None: ...
    @property
    def name(self) -> str | None: ...
    @property
    def handle(self) -> DomainHandle: ...
    @property
    def categories(self) -> dict[str, int]: ...
    def get_registered_string(self, string: _Text) -> RegisteredString: ...
    def get_category_id(self, name: str | bytes) -> int: ...
    def get_event_attributes(
        self,
        message: _Message = None,
        color: _Color = None,
        category: _Category = None,
        payload: object = None,
    ) -> EventAttributes: ...
    def set_event_attributes(
        self, attributes: EventAttributes, **changes: Unpack[_Fields]
    ) -> None: ...
    def mark(
        self, attributes: EventAttributes | None = None, **fields: Unpack[_Fields]
    ) -> None: ...
    def push_range(
        self, attributes: EventAttributes | None = None, **fields: Unpack[_Fields]
    ) -> None: ...
    def pop_range(self) -> None: ...
    def start_range(
        self, attributes: EventAttributes | None = None, **fields: Unpack[_Fields]
    ) -> int: ...
    def end_range(self, range_id: int) -> None: ...
    def get_counter(
        self,
        name: str | bytes,
        dtype: object,
        *,
        description: _Text = None,
        scope: _Text | Enum = None,
        semantics: object = None,
        time_domain: Enum | None = None,
    ) -> Any: ...  # a Counter, which is defined above this layer
    def get_timestamp(self) -> int: ...

class Sampler:
    def __new__(
        cls: type[_Sampler],
        domain: DomainHandle,
        name: bytes,
        description: bytes | None,
        schema: object,
        scope: bytes | int,
        semantics: object,
        time_domain: int,
        /,
    ) -> _Sampler: ...
    def sample(self, value: object) -> None: ...
    def sample_no_value(self, reason: Enum) -> None: ...
    def batch_submit(self, values: Iterable[object], timestamps: Iterable[int]) -> None: ...
    def _introduce(self) -> None:
        """Register with the tool now, if one wants this counter."""

class _Fields(TypedDict, total=False):
    message: _Message
    color: _Color
    category: _Category
    payload: object

class annotate:
    def __init__(
        self,
        message: _Message = None,
        color: _Color = None,
        domain: _Text = None,
        category: _Category = None,
        payload: object = None,
    ) -> None: ...
    @property
    def init_args(self) -> tuple[Any, ...]: ...
    @property
    def domain(self) -> Domain: ...
    @property
    def attributes(self) -> EventAttributes: ...
    def __call__(self, func: _Function) -> _Function: ...
    def __enter__(self: _Annotate) -> _Annotate: ...
    def __exit__(self, *exception: object) -> Literal[False]: ...
    def _push(self) -> None: ...
    def _pop(self) -> None: ...

def name_helpers(
    decorate: tuple[str, str],
    pack_payload: tuple[str, str],
    find_color: tuple[str, str],
    get_counter: tuple[str, str],
    is_from_signal_handler: tuple[str, str],
    /,
) -> None:
    """Name the Python functions that the C code calls, each as (module, function).

    A module is imported when its function is first needed.
    """

def shortcut(wrapper: Callable[..., Any], /) -> None: ...
def mark(
    message: _Message = None,
    color: _Color = "blue",
    domain: _Text = None,
    category: _Category = None,
    payload: object = None,
) -> None: ...
def push_range(
    message: _Message = None,
    color: _Color = "blue",
    domain: _Text = None,
    category: _Category = None,
    payload: object = None,
) -> None: ...
def pop_range(domain: _Text = None) -> None: ...
def start_range(
    message: _Message = None,
    color: _Color = None,
    domain: _Text = None,
    category: _Category = None,
    payload: object = None,
) -> tuple[int, DomainHandle] | None: ...
def end_range(range_id: tuple[int, DomainHandle] | None) -> None: ...
def get_domain(name: _Text | DomainHandle = None) -> Domain: ...
def enabled() -> bool: ...
