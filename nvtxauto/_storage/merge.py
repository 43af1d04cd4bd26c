"""Adds the rows of other traces to a trace. SQLite does the per-row work."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from nvtxauto._storage import counters
from nvtxauto._storage.database import address

_COPIED = (
    "NVTX_EVENTS",
    "ThreadNames",
    "PROCESSES",
    "CUPTI_ACTIVITY_KIND_*",
    "ENUM_*",
    "TARGET_INFO_GPU",
)
_NEW_ROWS = {
    "PROCESSES": "pid NOT IN (SELECT pid FROM main.PROCESSES WHERE pid NOT NULL)",
    "TARGET_INFO_GPU": "id NOT IN (SELECT id FROM main.TARGET_INFO_GPU)",
}
_STRING_COLUMNS = "textId nameId demangledName shortName mangledName jsonTextId fieldNameId".split()
_MOVED = {
    **{name: f"(SELECT new FROM string_ids WHERE old = {name})" for name in _STRING_COLUMNS},
    "domainId": "CASE domainId WHEN 0 THEN 0 ELSE domainId + :domain END",
    "correlationId": "correlationId + :correlation",
}
_MOVED_OF_COUNTERS = {name: f"{name} + :{name}" for name in counters.IDS}
_SET_UP = """
PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY;
CREATE TEMP TABLE added_strings (id INTEGER PRIMARY KEY, value TEXT UNIQUE);
CREATE TEMP TABLE string_ids (old INTEGER PRIMARY KEY, new INTEGER);
"""
# A text that several of the others have gets one id, since `nsys stats` groups kernels by that.
_ADD_STRINGS = (
    "INSERT OR IGNORE INTO added_strings SELECT id + :string + 1, value FROM other.StringIds",
    "INSERT INTO main.StringIds SELECT id, value FROM added_strings WHERE id > :string",
    "DELETE FROM string_ids",
    """
    INSERT INTO string_ids
    SELECT old.id, new.id FROM other.StringIds AS old JOIN added_strings AS new USING (value)
    """,
)


class Merge:
    """A trace that is open to be added to, as the schema `main`. It raises sqlite3.Error."""

    def __init__(self, trace: str, with_counters: bool = True) -> None:
        self._with_counters = with_counters
        self.database = sqlite3.connect(
            address(trace, writable=True), isolation_level=None, uri=True
        )
        self.database.row_factory = sqlite3.Row
        self._last_domain: int | None = None
        self._last_correlation = -1
        self._last_generic_ids: dict[str, int] = {}
        try:
            self.database.executescript(_SET_UP)
        except BaseException:
            self.close()  # Not every system deletes a file that is open.
            raise

    def close(self) -> None:
        self.database.close()

    @contextmanager
    def adding(self, other: str) -> Iterator[None]:
        """Attach the schema `other` for one transaction, which a failure or a kill undoes."""
        self.database.execute("ATTACH ? AS other", (address(other),))
        try:
            with self.database:
                self.database.execute("BEGIN")
                yield
        finally:
            self.database.execute("DETACH other")

    def value(self, query: str, *parameters: object) -> Any:
        return self.database.execute(query, parameters).fetchone()[0]

    def tables(self, glob: str) -> list[str]:
        """Return the other's tables of such a name."""
        query = "SELECT name FROM other.sqlite_master WHERE type = 'table' AND name GLOB ?"
        return [name for (name,) in self.database.execute(query, (glob,)) if name.isidentifier()]

    def columns(self, table: str, schema: str) -> dict[str, str]:
        """Return the type of each column of a stored table. A view could run for ever."""
        query = f"""
            SELECT info.name, info.type FROM {schema}.sqlite_master AS stored,
                pragma_table_info(stored.name, '{schema}') AS info
            WHERE stored.type = 'table' AND stored.name = ?
        """
        rows = self.database.execute(query, (table,))
        return {name: kind for name, kind in rows if name.isidentifier()}

    def copy(
        self, values: Mapping[str, object], moved: Mapping[str, str], kept: Mapping[str, str]
    ) -> dict[str, object]:
        """Copy the other's rows. Ids of strings, domains, launches and counters move past ours.

        `moved` has further expressions by column, and `kept` conditions by table. Their parameters
        are `values`, which are returned with the shifts of the ids added.
        """
        tables = [table for glob in _COPIED for table in self.tables(glob)]
        if not self.tables("StringIds"):
            raise sqlite3.DataError("it is not a trace")
        of_counters = self._counter_rows(kept) if self._with_counters else {}
        tables += of_counters
        for table in "StringIds", *tables:
            self._make_room(table)
        values = {**values, **self._shift_ids()}
        if of_counters:
            values.update(self._shift_generic_ids())
        if "correlationId" not in moved:
            values["correlation"] = self._shift_correlations()
        for statement in _ADD_STRINGS:
            self.database.execute(statement, values)
        moved, kept = {**_MOVED, **moved}, {**_NEW_ROWS, **kept, **of_counters}
        for table in tables:
            columns = self.columns(table, "other")
            changed = moved | _MOVED_OF_COUNTERS if table in of_counters else moved
            verb = "INSERT OR IGNORE" if table.startswith("ENUM_") else "INSERT"
            self.database.execute(
                f"{verb} INTO main.{table} ({', '.join(columns)}) "
                f"SELECT {', '.join(changed.get(name, name) for name in columns)} "
                f"FROM other.{table} WHERE {kept.get(table, 1)}",
                values,
            )
        return values

    def _counter_rows(self, kept: Mapping[str, str]) -> dict[str, str]:
        """Return a condition for each table of counters, or nothing if the other has none."""
        if any(
            needed - set(self.columns(name, "other")) for name, needed in counters.LINKS.items()
        ):
            return {}
        conditions = counters.conditions("other", kept.get(counters.EVENTS, "1"))
        types = counters.IDS["typeId"]
        any_type = f"SELECT EXISTS (SELECT 1 FROM other.{types} WHERE {conditions[types]})"
        return conditions if self.value(any_type) else {}

    def _make_room(self, table: str) -> None:
        """nsys leaves out the tables that have no rows, and each version has other columns."""
        ours = self.columns(table, "main")
        lacking = [
            f"{name} {kind if kind.isalpha() else ''}"
            for name, kind in self.columns(table, "other").items()
            if name not in ours
        ]
        if ours:
            for column in lacking:
                self.database.execute(f"ALTER TABLE main.{table} ADD COLUMN {column}")
        else:
            key = ["PRIMARY KEY (id)"] if table.startswith(("ENUM_", "StringIds")) else []
            self.database.execute(f"CREATE TABLE main.{table} ({', '.join(lacking + key)})")

    def _highest_domain(self, schema: str) -> int:
        query = f"SELECT CAST(ifnull(max(domainId), 0) AS INTEGER) FROM {schema}.NVTX_EVENTS"
        return self.value(query) if "domainId" in self.columns("NVTX_EVENTS", schema) else 0

    def _shift_ids(self) -> dict[str, int]:
        if self._last_domain is None:
            self._last_domain = self._highest_domain("main")
        shifts = {
            "string": self.value("SELECT ifnull(max(id), 0) FROM main.StringIds"),
            "domain": self._last_domain,
        }
        self._last_domain += self._highest_domain("other")
        return shifts

    def _shift_generic_ids(self) -> dict[str, int]:
        shifts = {}
        for name, table in counters.IDS.items():
            low, high = (f"CAST(ifnull({bound}({name}), 0) AS INTEGER)" for bound in ("min", "max"))
            last = self._last_generic_ids.get(name) or self.value(
                f"SELECT {high} FROM main.{table}"
            )
            first, most = self.database.execute(
                f"SELECT {low}, {high} FROM other.{table}"
            ).fetchone()
            shifts[name] = max(0, last + 1 - first)
            self._last_generic_ids[name] = most + shifts[name]
        return shifts

    def _shift_correlations(self) -> int:
        queries = [
            f"SELECT correlationId FROM other.{name}"
            for name in self.tables("CUPTI_*")
            if "correlationId" in self.columns(name, "other")
        ]
        if not queries:
            return 0
        bounds = "ifnull(min(correlationId), 0), ifnull(max(correlationId), 0)"
        query = f"SELECT {bounds} FROM ({' UNION ALL '.join(queries)})"
        first, last = self.database.execute(query).fetchone()
        shift: int = max(0, self._last_correlation + 1 - first)
        self._last_correlation = last + shift
        return shift
