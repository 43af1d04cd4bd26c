"""What the public interface hands out: the results of `_analysis`, displayed by `_views`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

from nvtxauto._analysis import reports, table, trace, tree
from nvtxauto._analysis.notes import counted
from nvtxauto._base.text import printable
from nvtxauto._views.terminal import styled
from nvtxauto._views.terminal import table as table_view

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions, RenderResult

    from nvtxauto._results.explanation import Explanation

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def public(function: Callable[Arguments, Any], result: type[Result]) -> Callable[Arguments, Result]:
    """Return `function` as a name of `nvtxauto`, whose result has the subclass that can display."""

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        made = function(*arguments, **keywords)
        made.__class__ = result
        return cast(Result, made)

    call.__module__ = "nvtxauto"
    return call


class Drawn:
    """Displays as lines of styled text: in `print`, in rich and in a notebook."""

    __slots__ = ()

    def _lines(self, width: int) -> list[styled.Line]:
        raise NotImplementedError

    def __str__(self) -> str:
        return styled.for_print(styled.to_text(self._lines(styled.FILE_WIDTH)))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = self._lines(options.max_width)
        yield styled.to_rich(styled.in_ascii(lines) if options.ascii_only else lines)

    def _repr_html_(self) -> str:
        return styled.to_html(self._lines(styled.NOTEBOOK_WIDTH))


class Node(tree.Node, Drawn):
    __doc__ = tree.Node.__doc__
    __module__ = "nvtxauto"
    __slots__ = ()

    def _lines(self, width: int) -> list[styled.Line]:
        # Imported late: a program that only reads values need not wait for it.
        from nvtxauto._views.terminal.tree import tree_lines

        return tree_lines(self, width)


class Table(table.Table):
    __doc__ = table.Table.__doc__
    __module__ = "nvtxauto"

    def __str__(self) -> str:
        return styled.for_print(table_view.to_text(self))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield styled.to_rich(table_view.table_lines(self, options.max_width))

    def _repr_html_(self) -> str:
        return table_view.to_html(self)


class Trace(trace.Trace):
    __doc__ = trace.Trace.__doc__
    __module__ = "nvtxauto"

    def report(self, name: str, *, timeunit: str = "ns") -> Table:
        """Return one of nsys's reports, such as `nvtx_sum` or `cuda_gpu_kern_sum:base`."""
        return public(reports.make_report, Table)(self, name, timeunit)

    def ranges(self) -> Table:
        """Return every range with its nesting, by thread, each after its parent."""
        return public(reports.list_ranges, Table)(self)

    def gpu_work(self) -> Table:
        """Return every kernel, copy, memset and graph, by start. It is empty without any."""
        return public(reports.list_gpu_work, Table)(self)

    def tree(
        self,
        *,
        focus: str | Iterable[str] = (),
        bottom_up: bool = False,
        sort: str | None = None,
        merge_names: bool = False,
        kernels: bool = False,
        by_task: bool = False,
        fold_imports: bool = False,
        link_threads: bool = True,
        raw: bool = False,
    ) -> Node:
        """Return the root of the call tree. The keywords are flags of `nvtxauto tree`.

        `raw` changes only how the nodes print. Their values are always as measured.
        """
        switches = merge_names, kernels, by_task, fold_imports, link_threads, raw
        return public(tree.build_tree, Node)(
            self, tree.make_shape(focus, bottom_up, sort, *switches)
        )

    def calls(self, glob: str) -> Table:
        """Return each call of a function or range, as `nvtxauto calls -f csv` does."""
        from nvtxauto._analysis.calls import list_calls

        return public(list_calls, Table)(self, glob)

    def explain(self, *, raw: bool = False) -> Explanation:
        """Return where each GPU's time went, and what to change, as `nvtxauto explain` does."""
        from nvtxauto._results.explanation import explain

        return explain(self, raw=raw)

    def to_arrow(self) -> Any:
        """Return `ranges()` as a `pyarrow.Table`."""
        return self.ranges().to_arrow()

    def to_pandas(self) -> Any:
        """Return `ranges()` as a `pandas.DataFrame`."""
        return self.ranges().to_pandas()

    def _summary(self) -> str:
        parts = [counted(self._counts["ranges"], "range"), counted(len(self._threads), "thread")]
        if len(self._processes) > 1:
            parts.append(counted(len(self._processes), "process"))
        if self._counts["kernels"]:
            parts.append(counted(self._counts["kernels"], "kernel"))
        return ", ".join(parts)

    def _heading(self) -> list[str]:
        return [printable(line) for line in (f"{self.path}: {self._summary()}", *self.notes)]

    def _overview(self) -> list[Node | Table]:
        if self._counts["ranges"]:
            return [self.tree()]
        return [self.report("cuda_gpu_kern_sum")] if self._counts["kernels"] else []

    def __repr__(self) -> str:
        return f"<nvtxauto.Trace {self.path!r}: {self._summary()}>"

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        from rich.text import Text

        yield Text("\n".join(self._heading()))
        yield from self._overview()

    def _repr_html_(self) -> str:
        from html import escape

        heading = "<br>".join(map(escape, self._heading()))
        below = "".join(part._repr_html_() for part in self._overview())
        return f'<p class="{table_view.NO_MATHJAX}">{heading}</p>{below}'


load = public(trace.load, Trace)
