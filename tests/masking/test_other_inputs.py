"""Masked values that lie outside the masked columns."""

import gzip
import io
import zipfile
from pathlib import Path

import pytest

from rlmd_confined.tasks.masking import mask_files, search_files

LINE = b"INFO 09:00 signed in: Quillon Varre\n"
STAFF = "name,n\nQuillon Varre,1\n"
MASK = {"name": "token"}
NAMES_ONE = "Its text names a value of a masked column."


def zipped(name, content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return packed.getvalue()


def test_a_text_with_no_mask_of_its_own_is_searched_for_masked_values(api, solve):
    inputs = {"staff": api.upload("staff.csv", STAFF) | {"mask": MASK}}
    run, scripted = solve("SUBMIT(1)", inputs=inputs | {"text": api.upload("a.log", LINE)})
    assert not [each for each in scripted.requests if "Quillon" in each.text]
    assert NAMES_ONE in run["error"]["message"]


def test_a_masked_file_is_searched_for_a_column_that_repeats_its_masked_one(api, solve):
    rows = "name,boss\nQuillon Varre,Osric Thane\nOsric Thane,Quillon Varre\n"
    run, scripted = solve("SUBMIT(1)", inputs={"staff": api.upload("a.csv", rows) | {"mask": MASK}})
    assert not [each for each in scripted.requests if "Quillon" in each.text]
    assert "column 'boss' holds values of the masked column 'name'" in run["error"]["message"]


FILES = {
    "a.txt.gz": (gzip.compress(LINE), NAMES_ONE),
    "a.log.gz": (gzip.compress(LINE), NAMES_ONE),
    "a.log.1": (LINE, NAMES_ONE),
    "a.log.2.gz": (gzip.compress(LINE), NAMES_ONE),
    "a.yaml": (b"owner: Quillon Varre\n", NAMES_ONE),
    "a.json": (b'{"owner": "Quillon Varre", "more": {"n": 1}}', NAMES_ONE),
    "a.zip": (zipped("logs/a.log", LINE), NAMES_ONE),
    "part-00000": (b"who,n\nQuillon Varre,1\n", "Its column 'who' holds"),
    "clean.log.1": (b"INFO 09:00 started\n", "None"),
    "weights.bin": (bytes(range(256)), "None"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_searched_whatever_its_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    content, told = FILES[name]
    Path("staff.csv").write_text(STAFF)
    Path(name).write_bytes(content)
    mask_files(["staff.csv"], MASK, "a key")
    [reason] = search_files(["values"], [{"path": name, "titles": [name], "is_copy": False}])
    assert str(reason).startswith(told)


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("a.log", STAFF, "masked column in text"),
        ("a.md", "# Staff\n\n| name | n |\n|---|---|\n| Ann | 1 |\n", "masked column in text"),
        ("a.log", '{"name": "Ann"}\n{"name": "Bo"}\n', "JSON with a masked field"),
        ("a.log.1", '{"name": "Ann", "n": 1}\n{"name": "Bo", "n": 2}\n', "JSON with a masked"),
        ("a.yaml", "people:\n  - id: 1\n    name: Ann\n", "TOML with a masked field"),
        ("a.YML", "- {id: 1, 'Name': Ann}\r\n", "TOML with a masked field"),
        ("a.toml", '[[people]]\nname = "Ann"\n', "TOML with a masked field"),
        ("a.yaml", "sort by: name\nrows: 5\n", "passed on"),
        ("README.md", "| Column | Holds |\n|---|---|\n| name | A person |\n", "passed on"),
        ("a.py", "def greet(title, name, n):\n    pass\n", "passed on"),
    ],
)
def test_a_text_that_has_a_masked_column_is_refused(tmp_path, monkeypatch, name, content, told):
    monkeypatch.chdir(tmp_path)
    Path(name).write_text(content)
    [found] = mask_files([name], MASK, "a key")
    assert told in found.get("refusal", "passed on")
