"""What calamine does not tell of a sheet: its number formats, and what is merged or hidden."""

import io
import itertools
import posixpath
import re
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import xlrd
from lxml import etree
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils import coordinate_to_tuple, get_column_letter

from rlmd_formats.xlsx.references.areas import Area

from .shown import Looks, scan_xml
from .zips import open_zip, starts_as_zip

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_AROUND_CURRENCY = re.compile(r"0[\s0.,'\u2019]*|[-\u2212()\s]")


def read_looks(path: Path, sheet: str, height: int, width: int) -> Looks | None:
    """None where they cannot be known, as in an .xlsb file."""
    try:
        if not starts_as_zip(path):
            return _of_xls(path, sheet)
        with open_zip(path) as archive:
            if "content.xml" in archive.namelist():
                return _of_ods(archive, sheet, height, width)
            return _of_xlsx(archive, sheet) if "xl/workbook.xml" in archive.namelist() else None
    except MemoryError:
        raise
    except Exception:  # The values are read already, and odd styles should not cost them.
        return None


def _of_xls(path: Path, name: str) -> Looks:
    with xlrd.open_workbook(
        path, logfile=io.StringIO(), formatting_info=True, on_demand=True, ragged_rows=True
    ) as book:
        sheet = book.sheet_by_name(name)
        codes = [book.format_map[style.format_key].format_str or "" for style in book.xf_list]
    looks = Looks(
        merged=[Area(r + 1, c + 1, r_end, c_end) for r, r_end, c, c_end in sheet.merged_cells],
        hidden_rows=[str(at + 1) for at, row in sorted(sheet.rowinfo_map.items()) if row.hidden],
        hidden_columns=[
            get_column_letter(at + 1)
            for at, column in sheet.colinfo_map.items()
            if column.hidden and at < sheet.ncols
        ],
    )
    for index in range(sheet.nrows):
        for at, cell in enumerate(sheet.row(index)):
            if cell.ctype == xlrd.XL_CELL_NUMBER:
                looks.set_format(index, at, codes[cell.xf_index])
    return looks


def _of_xlsx(archive: ZipFile, name: str) -> Looks:
    """In any namespace, as a strict file has its own."""

    def find(member: str, path: str) -> list[Any]:
        parser = etree.XMLParser(resolve_entities=False)
        return etree.fromstring(archive.read(f"xl/{member}"), parser).findall(path)

    entry = next(e for e in find("workbook.xml", ".//{*}sheet") if e.get("name") == name)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    target = next(e for e in find("_rels/workbook.xml.rels", "*") if e.get("Id") == link)
    member = posixpath.join("/xl", target.get("Target")).lstrip("/")
    codes, styles = dict(BUILTIN_FORMATS), {}
    if "xl/styles.xml" in archive.namelist():
        for own in find("styles.xml", "{*}numFmts/*"):
            codes[int(own.get("numFmtId"))] = own.get("formatCode")
        for at, style in enumerate(find("styles.xml", "{*}cellXfs/*")):
            styles[str(at)] = codes.get(int(style.get("numFmtId", 0)), "")
    looks, index = Looks(), 0
    with archive.open(member) as source:
        scan_xml(source, looks)
        source.seek(0)
        for _, row in etree.iterparse(source, tag="{*}row", resolve_entities=False):
            index, at = int(row.get("r", index + 1)), 0
            for cell in row:
                at = coordinate_to_tuple(cell.get("r"))[1] if cell.get("r") else at + 1
                looks.set_format(index - 1, at - 1, styles.get(cell.get("s", "0"), ""))
            row.clear()
    return looks


def _of_ods(archive: ZipFile, name: str, height: int, width: int) -> Looks:
    looks, top, left = Looks(), 0, 0
    tags = (f"{_TABLE}table-row", f"{_TABLE}table-column")
    with archive.open("content.xml") as content:
        for _, line in etree.iterparse(content, tag=tags, resolve_entities=False):
            if next(line.iterancestors(f"{_TABLE}table")).get(f"{_TABLE}name") == name:
                is_hidden = line.get(f"{_TABLE}visibility", "visible") != "visible"
                if line.tag == tags[0]:
                    start, top = top, top + _count(line, "rows-repeated")
                    rows = range(start, min(top, height))
                    looks.hidden_rows += [str(at + 1) for at in rows if is_hidden]
                    _read_ods_row(line, rows, width, looks)
                else:
                    start, left = left, left + _count(line, "columns-repeated")
                    columns = range(start, min(left, width))
                    looks.hidden_columns += [
                        get_column_letter(at + 1) for at in columns if is_hidden
                    ]
            line.clear()
    return looks


def _read_ods_row(row: Any, rows: range, width: int, looks: Looks) -> None:
    end = 0
    for cell in row:
        left, end = end, end + _count(cell, "columns-repeated")
        if (spanned := _count(cell, "rows-spanned")) > 1:
            right = left + _count(cell, "columns-spanned")
            looks.merged.append(Area(rows.start + 1, left + 1, rows.start + spanned, right))
        if (value := cell.get(f"{_OFFICE}value")) is None:
            continue
        # The file keeps each number as it is shown, which gives its format.
        shown = "".join(text for line in cell.iterfind("{*}p") for text in line.itertext())
        if shown.replace(" ", "") != value:
            code = re.sub(r"\d", "0", shown.removeprefix("-"))
            if cell.get(f"{_OFFICE}value-type") == "currency":
                code = f"[${_AROUND_CURRENCY.sub('', code)}]"
            for index, at in itertools.product(rows, range(left, min(end, width))):
                looks.set_format(index, at, code)


def _count(element: Any, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
