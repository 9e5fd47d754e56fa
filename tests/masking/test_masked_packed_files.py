"""A file in a gzip or a zip is masked and restored as it would be by itself."""

import gzip
import zipfile
from contextlib import closing

import pyarrow as pa
import pytest

from rlmd_formats.masking import Masker, MaskError
from rlmd_formats.masking.copies import mask_file
from rlmd_formats.masking.restoring import restore_file
from rlmd_formats.masking.values import ValueWriter

MASKER = Masker({"name": "token"}, "a key")


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("a.json.gz", '{"owner": {"name": "Ann"}, "rows": [{"a": 1}]}', "outside its list"),
        ("a.xml.GZ", "<people>\n<name>Ann</name>\n</people>\n", "cannot find"),
        ("a.sql.gz", "-- dump\nINSERT INTO people (name) VALUES ('Ann');\n", "cannot find"),
        ("a.html.gz", "<table>\n<tr><th>name</th></tr>\n<tr><td>Ann</td></tr>\n", "cannot find"),
    ],
)
def test_gzip_hides_no_masked_field(tmp_path, name, content, told):
    (path := tmp_path / name).write_bytes(gzip.compress(content.encode()))
    with closing(ValueWriter(tmp_path / "values")) as values, pytest.raises(MaskError, match=told):
        mask_file(path, tmp_path / "copy", MASKER, values)


def test_a_file_with_no_suffix_in_a_zip_is_not_taken_for_markup(tmp_path):
    with closing(ValueWriter(tmp_path / "values")) as values:
        values.add("name", pa.array(["O'Neil & Co"]), "token", MASKER)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("README", MASKER.stand_in("O'Neil & Co"))
    with pytest.raises(MaskError, match="would break its format"):
        restore_file(tmp_path / "a.zip", tmp_path / "b.zip", [tmp_path / "values"])
