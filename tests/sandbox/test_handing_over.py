"""Frames and pictures lose nothing on their way out of a cell."""

import base64
import io

import openpyxl
import pandas as pd
import pytest
from PIL import Image

from rlmd_confined.names.destination import Destination
from rlmd_confined.names.nested import without_images
from rlmd_confined.names.workbooks import write_rows

SALES = pd.DataFrame({"region": ["N", "N", "S"], "amount": [1, 2, 3]})


def test_a_table_does_not_lose_keys_that_share_a_columns_name(tmp_path):
    counts = SALES.groupby("region").agg({"region": "count"})
    with pytest.raises(ValueError, match="Duplicate column names"):
        Destination("out", str(tmp_path)).write_table("counts", counts)


def test_an_index_that_repeats_a_column_is_written_once():
    sheet = openpyxl.Workbook().active
    write_rows(sheet, SALES.set_index("region", drop=False))
    assert list(sheet.values)[:2] == [("region", "amount"), ("N", 1)]


def as_sent(picture, kind, **options):
    picture.save(file := io.BytesIO(), kind, **options)
    without_images(file.getvalue(), images := [])
    return Image.open(io.BytesIO(base64.b64decode(images[0].partition(",")[2])))


def test_black_ink_shows_on_a_transparent_picture():
    picture = Image.new("RGBA", (2, 1))
    picture.putpixel((0, 0), (0, 0, 0, 255))
    sent = as_sent(picture, "PNG")
    assert [sent.getpixel((x, 0)) for x in (0, 1)] == [(0, 0, 0), (255, 255, 255)]


def test_a_photo_is_sent_upright():
    (exif := Image.Exif())[0x0112] = 6  # The camera was turned on its side.
    assert as_sent(Image.new("RGB", (4, 2)), "JPEG", exif=exif).size == (2, 4)
