"""Writing DAX in which names and values stay names and values."""

from datetime import datetime
from decimal import Decimal

Value = bool | int | float | str | datetime | None


def table(name: str) -> str:
    return "'" + name.replace("'", "''") + "'"


def member(name: str) -> str:
    return "[" + name.replace("]", "]]") + "]"


def column(table_name: str, name: str) -> str:
    return table(table_name) + member(name)


def literal(value: Value) -> str:
    match value:
        case None:
            return "BLANK()"
        case bool():
            return "TRUE()" if value else "FALSE()"
        case str():
            return '"' + value.replace('"', '""') + '"'
        case datetime():
            return f'dt"{value.isoformat(timespec="seconds")}"'
    return format(Decimal(repr(value)), "f")


def summary(measures: list[str], groups: list[str], filters: list[tuple[str, list[Value]]]) -> str:
    """`groups` and the filters' columns are already written as DAX."""
    # Unlike TREATAS, IN fails on a value of the wrong type instead of matching nothing.
    kept = [
        f"FILTER(ALL({name}), {name} IN {{{', '.join(map(literal, values))}}})"
        for name, values in filters
    ]
    computed = [f"{literal(name)}, {member(name)}" for name in measures]
    order = f" ORDER BY {', '.join(groups)}" if groups else ""
    return f"EVALUATE SUMMARIZECOLUMNS({', '.join([*groups, *kept, *computed])}){order}"
