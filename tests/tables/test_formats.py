import io
import json
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rlmd_confined.names.bindings import materialise
from rlmd_formats.tables import TableError, describe_sheet, read_table

CSV = "id,day,n,x\n007,2024-01-02,1,1.234\n008,2024-01-03,2,\n"
RECORDS = [
    {"id": "007", "day": "2024-01-02", "n": 1, "x": 1.234},
    {"id": "008", "day": "2024-01-03", "n": 2},
]
CELLS = [
    ["Report"],
    [],
    [None, "id", "day", "n", "x"],
    [None, "007", datetime(2024, 1, 2), 1, 1.234],
    [None, "008", datetime(2024, 1, 3), "2", "n/a"],
]


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.json", json.dumps(RECORDS, indent=2)),
        ("t.json", json.dumps({"page": 1, "result": {"rows": RECORDS}})),
        ("t.json", json.dumps({key: [row.get(key) for row in RECORDS] for key in RECORDS[0]})),
        ("t.jsonl", "\r\n\r\n".join(map(json.dumps, RECORDS))),
    ],
)
def test_json_reads_as_csv_does(read, name, content):
    pd.testing.assert_frame_equal(read(content, name), read(CSV))


def test_nested_json(read):
    frame = read('{"user": {"id": 9007199254740993}, "tags": ["a"]}\n{"tags": []}', "t.jsonl")
    assert (frame["user.id"][0], frame.tags.tolist()) == ("9007199254740993", [["a"], []])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.jsonl", '{"a": 1}\n{"a": }\n', "line 2"),
        ("t.json", '{"a": [{"x": 1}], "b": [{"y": 1}]}', "several tables, under 'a', 'b'"),
        ("t.json", '{"debug": true}', "not a list of records"),
        ("t.json", '[{"a.b": 1, "a": {"b": 2}}]', "both be the column"),
        ("t.parquet", "a,b", "not a whole Parquet"),
        ("t.xlsx", "a,b", "not an .xlsx"),
        ("t.csv.gz", "a,b", "gzip"),
    ],
)
def test_what_is_no_table(save, name, content, cause):
    with pytest.raises(TableError, match=cause):
        read_table(save(content, name))


def test_parquet_keeps_its_values(read):
    columns = {
        "id": [2**53 + 1, None],
        "n": [1, None],
        "price": [Decimal("1.10"), None],
        "exact": [Decimal("0.12345678901234567891"), None],
        "day": [date(2024, 1, 2), None],
        "code": ["12", "NA"],
        "kind": pa.array(["a", "b"]).dictionary_encode(),
        "tags": [[1], []],
        "flag": [True, None],
        "raw": [b"\xff", None],
    }
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    row = read(file.getvalue(), "t.parquet").iloc[0].tolist()
    assert row[:7] == [str(2**53 + 1), 1, 1.1, columns["exact"][0], datetime(2024, 1, 2), "12", "a"]


def test_a_sheet_reads_as_csv_does(save, read, capsys):
    path = save(workbook(Cover=[["Read me"]], Data=CELLS), "t.xlsx")
    handle = materialise({"$file": str(path)})
    for sheet in (None, "Data", "data ", 2):
        pd.testing.assert_frame_equal(handle.table(sheet), read(CSV))
    assert "Read only 'Data', and not 'Cover'" in capsys.readouterr().out
    with pytest.raises(TableError, match=r"no sheet or table 'Costs'.*'Cover', 'Data'"):
        handle.table("Costs")
    described = describe_sheet(CELLS, len(CELLS), 1000)
    assert described["header_row"] == 3
    assert described["columns"] == {name: str(kind) for name, kind in read(CSV).dtypes.items()}
    assert describe_sheet(CELLS, 503, 1000)["text"].startswith("About 500 rows")


def test_formulas_without_values_are_reported(save, capsys):
    read_table(save(workbook(Data=[["a", "b"], [1, "=A2*2"], [2, "=A3*2"]]), "t.xlsx"))
    assert "no stored value are empty here (2)" in capsys.readouterr().out
