"""The tables in a zip archive's files."""

import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipInfo

from rlmd_formats import registry

from . import opening
from .parts import Part, unused_name
from .reading import Options, Reading, TableError
from .zips import open_zip

# What macOS and Office leave beside real files.
_LITTER = re.compile(r"(^|/)(__MACOSX/|\._|~\$|\.DS_Store$)")


class _Member(Part):
    """A file in an archive, which is unpacked only while it is read."""

    def __init__(self, archive: Path, member: ZipInfo) -> None:
        self._archive, self._member = archive, member
        self._format = registry.format_of(member.filename)

    def read(self, sample: bool, options: Options) -> Reading:
        with self._unpacked() as path:
            return opening.find_part(path, None).read(sample, options)

    def read_all(self, options: Options) -> dict[str, Reading]:
        with self._unpacked() as path:
            readings, failures = opening.read_all(path, options)
        for reading in list(readings.values())[:1]:
            for failure in failures:
                reading.notes.warn("table_not_read", failure)
        return {"": next(iter(readings.values()))} if len(readings) == 1 else readings

    def is_cover(self) -> bool:
        return self._format.is_document or self._format is registry.ARCHIVE

    def _unpacked(self) -> AbstractContextManager[Path]:
        if self._format is registry.ARCHIVE:
            raise TableError("An archive within an archive is not opened.")
        return unpacked(self._archive, self._member)


@contextmanager
def unpacked(path: Path, member: ZipInfo) -> Iterator[Path]:
    """The archive has no say in where the file goes."""
    with TemporaryDirectory() as folder:
        file = Path(folder, f"table{registry.plain_suffixes(member.filename)}")
        with open_zip(path) as archive, archive.open(member) as packed, file.open("wb") as target:
            shutil.copyfileobj(packed, target)
        yield file


def members(path: Path) -> dict[str, ZipInfo]:
    """The archive's files by name, with forward slashes."""
    found: dict[str, ZipInfo] = {}
    with open_zip(path) as archive:
        for member in archive.infolist():
            name = member.filename.replace("\\", "/")
            if name and not name.endswith("/") and not _LITTER.search(name):
                found[unused_name(name, found)] = member
    return found


def parts(path: Path) -> dict[str, Part]:
    return {
        name: _Member(path, member)
        for name, member in members(path).items()
        if member.file_size and registry.format_of(member.filename).may_hold_tables
    }
