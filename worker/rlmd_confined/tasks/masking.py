"""All work on masked columns' real values. No cell ever runs in the sandboxes that do it."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from rlmd_formats import registry
from rlmd_formats.masking import Masker, MaskError, values
from rlmd_formats.masking.copies import mask_file
from rlmd_formats.masking.repeats import first_rows_of, repeats_in
from rlmd_formats.masking.restoring import restore_file
from rlmd_formats.masking.texts import texts_in

VALUES = Path("values")


def mask_files(paths: list[str], patterns: dict[str, str], key: str) -> list[dict[str, Any]]:
    """Each file's findings, or its `refusal`. A copy is named by its place and its format."""
    answers = []
    with closing(values.ValueWriter(VALUES)) as writer:
        for number, path in enumerate(map(Path, paths)):
            draft = Path("drafts", path.name)
            draft.parent.mkdir(exist_ok=True)
            try:
                findings = mask_file(path, draft, Masker(patterns, key), writer)
                if findings.columns:
                    draft.rename(f"{number}{registry.plain_suffixes(path.name)}")
                answers.append(asdict(findings))
            except MemoryError:
                raise
            except Exception as error:
                answers.append({"refusal": _without_values(error)})
            draft.unlink(missing_ok=True)
    return answers


def learn_values(results: list[str], patterns: dict[str, str], key: str) -> None:
    """From queries' results, all of whose columns are masked ones."""
    masker = Masker(patterns, key)
    with closing(values.ValueWriter(VALUES)) as writer:
        for result in results:
            for batch in pa.ipc.open_stream(result):
                for name, column in zip(batch.schema.names, batch.columns, strict=True):
                    writer.add(name, column, masker.action(name) or "drop", masker)


def hide(table: list[str], texts: list[str], labels: list[str], exactly: bool) -> list[str]:
    return values.hide(list(map(Path, table)), texts, labels, exactly)


def named_in(table: list[str], texts: list[str], labels: list[str]) -> list[dict[str, str]]:
    return list(map(asdict, values.named_in(list(map(Path, table)), texts, labels)))


def learn_named(table: list[str], named: list[dict[str, str]]) -> None:
    """Where the data spells a value in its own way, the task must get that one's stand-in."""
    lacking = values.lacking_from(list(map(Path, table)), [values.Value(**each) for each in named])
    with closing(values.ValueWriter(VALUES)) as writer:
        writer.add_rows(map(astuple, lacking))


def look_up(table: list[str], stand_ins: list[str]) -> dict[str, Any]:
    found = values.look_up(list(map(Path, table)), stand_ins)
    return {stand_in: value.json for stand_in, value in found.items()}


def spelled_in_two_ways(table: list[str]) -> list[list[Any]]:
    return list(map(list, values.spelled_in_two_ways(list(map(Path, table)))))


def search_files(table: list[str], files: list[dict[str, Any]]) -> list[str | None]:
    """For each file as a model would get it, how it would still show a masked value."""
    titles = [title for file in files for title in file["titles"]]
    hidden = dict(zip(titles, hide(table, titles, [], exactly=True), strict=True))
    with_tables: set[str] = set()

    def first_rows(file: dict[str, Any]) -> Iterator[pd.DataFrame]:
        path = Path(file["path"])
        if file["is_copy"] or not registry.format_of_file(path).is_prose:
            for frame in first_rows_of(path):
                with_tables.add(file["path"])
                yield frame

    reasons = repeats_in(list(map(Path, table)), map(first_rows, files))
    for number, file in enumerate(files):
        if any(hidden[title] != title for title in file["titles"]):
            reasons[number] = "Its name, or a sheet's or table's, holds a masked value."
        elif not (reasons[number] or file["is_copy"]):
            reasons[number] = _search_text(table, Path(file["path"]), file["path"] in with_tables)
    return reasons


def search_results(
    table: list[str], results: list[str], patterns: dict[str, str]
) -> list[str | None]:
    """The same for the first rows of tables, which still have their masked columns."""

    def unmasked(result: str) -> list[pd.DataFrame]:
        rows = pa.ipc.open_stream(result).read_all()
        kept = [
            field.name
            for field in rows.schema
            if not (Masker(patterns).action(field.name) or pa.types.is_temporal(field.type))
        ]
        return [rows.select(kept).to_pandas(use_threads=False)]

    return repeats_in(list(map(Path, table)), map(unmasked, results))


def _search_text(table: list[str], path: Path, has_tables: bool) -> str | None:
    try:
        pages = list(texts_in(path, has_tables))
    except Exception as error:
        return _without_values(error)
    is_clean = hide(table, pages, [], exactly=True) == pages
    return None if is_clean else "Its text names a value of a masked column."


def restore_files(table: list[str], folder: str, names: list[str]) -> str | None:
    """Gives what is wrong, if anything. A changed file is named by its place in the list."""
    for number, name in enumerate(names):
        try:
            restore_file(Path(folder, name), Path(str(number)), list(map(Path, table)))
        except MemoryError:
            raise
        except Exception as error:
            return f"{name}: {_without_values(error)}"
    return None


def _without_values(error: Exception) -> str:
    """A library's message may quote the data."""
    if isinstance(error, MaskError):
        return str(error)
    return f"It cannot be read ({type(error).__name__})."
