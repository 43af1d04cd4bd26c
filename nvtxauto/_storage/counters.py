"""Tells the rows of NVTX counters from the other generic events of a trace, such as ftrace's."""

from __future__ import annotations

_SOURCES, _TYPES = "GENERIC_EVENT_SOURCES", "GENERIC_EVENT_TYPES"
_FIELDS, EVENTS, DATA = "GENERIC_EVENT_TYPE_FIELDS", "GENERIC_EVENTS", "GENERIC_EVENT_DATA"

# The columns by which the tables refer to each other, and the table that defines each id.
LINKS = {
    _SOURCES: {"sourceId", "nameId"},
    _TYPES: {"typeId", "sourceId"},
    _FIELDS: {"typeId"},
    EVENTS: {"genericEventId", "typeId"},
    DATA: {"genericEventId"},
}
IDS = {"sourceId": _SOURCES, "typeId": _TYPES, "genericEventId": EVENTS}


def conditions(schema: str, on_samples: str = "1") -> dict[str, str]:
    """Return the SQL condition for each table. `on_samples` is a further one on EVENTS."""
    source = f"nameId IN (SELECT id FROM {schema}.StringIds WHERE value = 'GenericCounters')"
    kind = f"sourceId IN (SELECT sourceId FROM {schema}.{_SOURCES} WHERE {source})"
    field = f"typeId IN (SELECT typeId FROM {schema}.{_TYPES} WHERE {kind})"
    event = f"{field} AND ({on_samples})"
    value = f"genericEventId IN (SELECT genericEventId FROM {schema}.{EVENTS} WHERE {event})"
    return {_SOURCES: source, _TYPES: kind, _FIELDS: field, EVENTS: event, DATA: value}
