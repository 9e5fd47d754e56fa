"""Files as other programs than pandas and Excel leave them."""

import gzip
import io
import re
import shutil
import sqlite3
import zipfile
from contextlib import closing

import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rlmd_formats.tables import TableError, read_table


def test_a_sheet_whose_tags_have_a_prefix_gets_its_warnings(tmp_path):
    """As the Open XML SDK and ClosedXML write them."""
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, "=A2*2"], [2, "=A3*2"], [3, 6]):
        book.active.append(row)
    book.active.row_dimensions[4].hidden = True
    book.save(plain := io.BytesIO())
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as target:
        for name in source.namelist():
            part = source.read(name)
            if "worksheets/" in name:
                part = re.sub(rb"(</?)(\w)", rb"\1x:\2", part).replace(b"xmlns=", b"xmlns:x=")
            target.writestr(name, part)
    warnings = dict(read_table(tmp_path / "a.xlsx").attrs["warnings"])
    assert warnings["uncalculated_formulas"].endswith("(2)")
    assert warnings["hidden_rows"].endswith(": 4")


def test_small_integers_in_parquet_do_not_overflow(tmp_path):
    columns = {"cents": pa.array([2_000_000], pa.int32()), "units": pa.array([5000], pa.int16())}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    frame = read_table(tmp_path / "a.parquet")
    assert (frame.cents * frame.units).tolist() == [10**10]


def test_rows_that_sqlite_still_has_in_its_log_are_read(tmp_path):
    (live := tmp_path / "live").mkdir()
    with closing(sqlite3.connect(live / "a.db")) as writer:
        writer.executescript(
            """CREATE TABLE t (n); INSERT INTO t VALUES (1);
            PRAGMA journal_mode = wal; INSERT INTO t VALUES (2)"""
        )
        copy = shutil.copytree(live, tmp_path / "copy", ignore=shutil.ignore_patterns("*-shm"))
    before = {path: path.read_bytes() for path in copy.iterdir()}
    assert read_table(copy / "a.db").n.tolist() == [1, 2]
    assert {path: path.read_bytes() for path in copy.iterdir()} == before


def test_reading_leaves_an_open_database_its_empty_log(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as writer:
        writer.executescript(
            """PRAGMA journal_mode = wal; CREATE TABLE t (n); INSERT INTO t VALUES (1);
            PRAGMA wal_checkpoint(TRUNCATE)"""
        )
        assert read_table(tmp_path / "a.db").n.tolist() == [1]
        writer.executescript("INSERT INTO t VALUES (2)")
        assert read_table(tmp_path / "a.db").n.tolist() == [1, 2]


def test_intervals_in_a_duckdb_file_are_text(tmp_path):
    with duckdb.connect(tmp_path / "a.duckdb") as writer:
        writer.execute("CREATE TABLE t AS SELECT unnest([to_hours(2), to_days(-1)]) AS took")
    assert read_table(tmp_path / "a.duckdb").took.tolist() == ["02:00:00", "-1 day"]


def test_a_download_that_is_still_gzipped_is_named_as_such(tmp_path):
    (tmp_path / "a.csv").write_bytes(gzip.compress(b"who,n\nAnn,1\n"))
    with pytest.raises(TableError, match="It is a gzip file"):
        read_table(tmp_path / "a.csv")
