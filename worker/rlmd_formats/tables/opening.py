"""Finds the table that is asked for, or all of them, in a file of any format."""

from pathlib import Path

from rlmd_formats import registry
from rlmd_formats.personal import scrub
from rlmd_formats.wording import quoted, shorten

from . import delimited
from .parts import PREVIEWED_ROWS, Part, unused_name
from .reading import AUTOMATIC, WHOLE_BYTES, Options, Reading, TableError


class _WholeFile(Part):
    """A file that has no named parts."""

    def __init__(self, path: Path, entry: registry.Format) -> None:
        self._path, self._entry = path, entry
        self._reader = entry.table or registry.READ_DELIMITED

    def read(self, sample: bool, options: Options) -> Reading:
        reading: Reading = registry.load(self._reader)(self._path, sample, options)
        return reading

    def read_all(self, options: Options) -> dict[str, Reading]:
        if self._reader == registry.READ_DELIMITED and options == AUTOMATIC:
            return delimited.read_all(self._path)
        return super().read_all(options)

    def is_large(self, rows: int) -> bool:
        # With many rows, a small compressed file may still have been sampled.
        unpacks_large = self._entry.is_compressed and rows > PREVIEWED_ROWS
        return self._path.stat().st_size > WHOLE_BYTES or unpacks_large


class _Chosen(Part):
    """The part that is read when none is named, which says what it leaves out."""

    def __init__(self, parts: dict[str, Part]) -> None:
        used = {name: part for name, part in parts.items() if not part.is_empty()}
        if not used:
            raise TableError("It holds no table.")
        self._name = min(used, key=lambda name: (used[name].is_hidden, used[name].is_cover()))
        self._part = used.pop(self._name)
        self._others = [scrub(name) for name in used]

    def read(self, sample: bool, options: Options) -> Reading:
        reading = self._part.read(sample, options)
        if self._others:
            reading.notes.warn(
                "other_sheets",
                f"Read only {scrub(self._name)!r}, and not {quoted(self._others, 20)}",
                "table(name) reads another, and tables() all",
            )
        return reading

    def is_large(self, rows: int) -> bool:
        return self._part.is_large(rows)


class _Titled(Part):
    """One of several tables within a part."""

    def __init__(self, path: Path, name: str, parts: dict[str, Part]) -> None:
        self._path, self._name, self._parts = path, name, parts

    def read(self, sample: bool, options: Options) -> Reading:
        around = {
            name: part
            for name, part in self._parts.items()
            if not name or self._name.startswith(f"{name}/")
        }
        readings = _read_parts(self._path, around, options)[0]
        if self._name not in readings:
            names = quoted([scrub(name) for name in readings or self._parts], 50)
            raise TableError(f"It has no sheet or table {self._name!r}. It has {names}.")
        return readings[self._name]

    def is_large(self, rows: int) -> bool:
        return False


def parts_of(path: Path) -> dict[str, Part]:
    """A file that has no named parts is itself the one part, under the empty name."""
    entry = registry.format_of_file(path)
    if not entry.parts:
        return {"": _WholeFile(path, entry)}
    return dict(registry.load(entry.parts)(path))


def find_part(path: Path, wanted: str | int | None) -> Part:
    """By its name, or by its place from 0."""
    parts = parts_of(path)
    if wanted is None:
        return parts.get("") or _Chosen(parts)
    if isinstance(wanted, str):
        alike = [name for name in parts if name.strip().casefold() == wanted.strip().casefold()]
        name = wanted if wanted in parts else next(iter(alike), None)
        return _Titled(path, wanted, parts) if name is None else parts[name]
    if "" in parts:
        raise TableError("Only a workbook has sheets. Call table() with no argument.")
    if not -len(parts) <= wanted < len(parts):
        names = quoted([scrub(name) for name in parts], 50)
        raise TableError(f"It has no sheet or table {wanted}. From 0, it has {names}.")
    return list(parts.values())[wanted]


def read_all(path: Path, options: Options) -> tuple[dict[str, Reading], list[str]]:
    """Every table by its name, and why any part could not be read."""
    return _read_parts(path, parts_of(path), options)


def _read_parts(
    path: Path, parts: dict[str, Part], options: Options
) -> tuple[dict[str, Reading], list[str]]:
    readings: dict[str, Reading] = {}
    failures = []
    for name, part in parts.items():
        try:
            found = {} if part.is_empty() else part.read_all(options)
        except TableError as error:
            if len(parts) == 1:
                raise
            failures.append(f"{scrub(name)!r} was not read: {shorten(str(error), 300)}")
            continue
        for title, reading in found.items():
            whole_name = "/".join(filter(None, (name, title))) or path.stem
            readings[unused_name(whole_name, readings)] = reading
    if failures and not readings:
        raise TableError(" ".join(failures[:3]))
    return readings, failures
