"""Kinds of file that readers often get wrong, in several languages and layouts."""

import io
from datetime import datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rlmd_formats.tables import TableError, delimited, read_table, sheets
from rlmd_formats.tables.reading import Notes, Options


def lines(text):
    return text.replace("|", "\n") + "\n"


def values(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('k,preis,v|a,"3,20",1.500|b,"10,00",20.000', [1500, 20000]),
        ("k,v|a,$1.990|b,$24.500|c,$790", [1990, 24500, 790]),
        ("k;v|a;Gs 1|b;Gs 2", ["Gs 1", "Gs 2"]),
        ("k;v|a;12.400|b;980|c;3.075", [12400, 980, 3075]),
        ("k\tv|a\t1,204|b\t377|c\t58,113", [1204, 377, 58113]),
        ("k,v|a,$3.459|b,$3.299", [3.459, 3.299]),
        ("k,v|a,12.503|b,750|c,3.201", [12.503, 750, 3.201]),
        ("k,v|a,1.250|b,2.500|c,3.125", [1.25, 2.5, 3.125]),
        ("k,v|a,2.5|b,2.50|c,2.5|d,4", [2.5, 2.5, 2.5, 4]),
        ("k,v|a,1e5|b,3e4", [1e5, 3e4]),
        ("k,v|a,1.5E3|b,2E3", [1500, 2000]),
        ("k;v|a;1.200,00 H|b;35,10 S|c;8,00 S", [1200, -35.1, -8]),
        ("k,v|a,10.00Cr|b,4.50Dr", [10, -4.5]),
        ("k,v|a,$10.00|b,$4.50 DR", [10, -4.5]),
        ("k;v|a;1.250,00+|b;75,20-", [1250, -75.2]),
        ("k,v|a,18|b,65+", ["18", "65+"]),
        ("k,v|a,120|b,(35)|c,(4)", [120, -35, -4]),
        ("k;v|a;310|b;(1)|c;128|;|(1) Wert wird geheim gehalten;", [310, None, 128]),
        ("k,v|a,310|b,(D)|c,128", [310, None, 128]),
        ("k,v|a,310|b,[x]|c,128 [p]", [310, None, 128]),
        ("k,v|a,31.5*|b,12.1|c,9.9†", [31.5, 12.1, 9.9]),
        ("k;v|a;3,5 b|b;4,1|c;: c|d;7,7", [3.5, 4.1, None, 7.7]),
        ("k,v|a,310|b,x|c,128 r|d,5||Notes: x suppressed; r revised", [310, None, 128, 5]),
        ("k,v|a,34 (2)|b,14", ["34 (2)", "14"]),
        ("k,v|a,12 a|b,14|c,16", ["12 a", "14", "16"]),
        ("k,v|a,\uff11\uff0c\uff12\uff10\uff10|b,\uff0d\uff15", [1200, -5]),
        ("k,v|a,\u0661\u0662\u0660|b,\u0663\u066b\u0665", [120, 3.5]),
        ("k,v|a,\u0967\u0968|b,\u096b", [12, 5]),
        ("k,v|a,97.12.30|b,03.01.15", [datetime(1997, 12, 30), datetime(2003, 1, 15)]),
        ("k,v|a,25/03/24|b,28/03/24", [datetime(2024, 3, 25), datetime(2024, 3, 28)]),
        ("k,v|a,5/3/24|b,15/11/21", [datetime(2024, 3, 5), datetime(2021, 11, 15)]),
        ("k,v|a,31.12.9999|b,30.06.2023", [datetime(9999, 12, 31), datetime(2023, 6, 30)]),
    ],
)
def test_the_last_column(read, text, expected):
    assert values(read(lines(text)).v) == expected


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ("12.500|750|3.200", "decimal or thousands"),
        ("$2.990|$1.490", "decimal or thousands"),
        ("1.9|1.10|1.11", "version"),
        ("3.8|3.10|3.12", "version"),
        ("2.2|2.20|2.3", "version"),
        ("7731|12E3|4410", "code"),
        ("310|(2)|128", "footnote or negative"),
        ("12.00|30.00 CR", "what CR does"),
        ("21-05-17|14-09-22", "year, month and day"),
    ],
)
def test_what_the_file_cannot_settle_stays_text(read, cells, reason):
    frame = read(lines("k,v|a," + cells.replace("|", "|b,")))
    assert frame.v.tolist() == cells.split("|")
    assert reason in frame.attrs["notes"][0]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (";Umsatz;;Kosten;|Ort;2022;2023;2022;2023|Ulm;5;6;7;8|Hof;1;9;3;4",
         "Ort|Umsatz 2022|Umsatz 2023|Kosten 2022|Kosten 2023"),
        (",2023,,2024,|Pays,H,F,H,F|Mali,5,6,7,8|Togo,1,9,3,4", "Pays|2023 H|2023 F|2024 H|2024 F"),
        ("Ciudad,Mujeres,,Hombres,|,n,edad,total,años|Lima,5,6,7,8|Ica,1,9,3,4",
         "Ciudad|Mujeres n|Mujeres edad|Hombres total|Hombres años"),
        (",A,,,,B,|,x,,y,,x,|k,p,q,p,q,p,q|r,5,6,7,8,2,2|s,1,9,3,4,6,1",
         "k|A x p|A x q|A y p|A y q|B x p|B x q"),
        ("Site,Rain,,Note|,Jan,Feb,|a,5,6,ok|b,1,9,ok", "Site|Rain Jan|Rain Feb|Note"),
        ("Shop,Sales,,|,Q1,Q2,Q3|a,5,6,7|b,1,9,3", "Shop|Sales Q1|Sales Q2|Sales Q3"),
        ("k,A,,B,|,1,2,1,2|x,11,5,9,3|y,4,4,2,8", "k|A 1|A 2|B 1|B 2"),
        ("Stock report,,,Page 1|k,a,b,c|x,5,6,7|y,1,9,3", "k|a|b|c"),
        ("Room 1,Room 2|Desk 4,Desk 7|Desk 5,Desk 9", "Room 1|Room 2"),
        ("3 mars;BOULANGERIE;6,40 EUR|5 mars;EAU;38,15 EUR", "Unnamed: 0|Unnamed: 1|Unnamed: 2"),
        ("3月3日,パン屋,640円|3月5日,水道,3815円", "Unnamed: 0|Unnamed: 1|Unnamed: 2"),
        ("Jan 7,RENT,USD 500.00|Jan 9,GAS,USD 41.20", "Unnamed: 0|Unnamed: 1|Unnamed: 2"),
    ],
)  # fmt: skip
def test_headers(read, text, names):
    frame = read(lines(text))
    assert (list(frame), len(frame)) == (names.split("|"), 2)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1250", "Żółty ser|Mąka pszenna|Śledź w oleju|Jabłka"),
        ("cp1251", "Молоко|Хлеб ржаной|Сыр|Яблоки"),
        ("cp1255", "חלב|לחם אחיד|גבינה|תפוחים"),
        ("cp1256", "حليب|خبز|جبنة بيضاء|تفاح"),
        ("cp874", "ข้าวสาร|น้ำปลา|ไข่ไก่|มะม่วง"),
        ("cp949", "우유|식빵|치즈|사과"),
        ("gbk", "牛奶|面包|鸡蛋|苹果"),
        ("utf-16-le", "Käse|Brot"),
        ("utf-8", "Bolt|" * 60_000 + "Käse"),
    ],
    ids=lambda value: value[:9],
)
def test_encodings(save, encoding, words):
    text = lines("k,v|" + words.replace("|", ",x|") + ",x")
    assert read_table(save(text.encode(encoding))).k.tolist() == words.split("|")


def test_options_overrule_the_reader(save):
    def read(content, **options):
        return delimited.read(save(content), False, Options(**options)).frame

    assert read("k,v\n£5,1\n".encode("cp850"), encoding="cp850").k[0] == 5
    assert read("k;v\na;1.234\n", decimal=",").v[0] == 1234
    assert read("k;v\na;1.234\n", decimal=".").v[0] == 1.234
    assert read("k;v\na;1.5\n", decimal=",").v[0] == "1.5"
    assert read("a,b\nc,d\n", header=False).shape == (2, 2)
    assert list(read("a,b\n\n7,8\n1,2\n", header=2)) == ["7", "8"]
    assert list(read("a,\nx,y\nu,v\n", header=[0, 1])) == ["a x", "a y"]
    assert list(
        sheets.read_cells([[], [7, 8], [1, 2]], Notes(), False, Options(header=1)).frame
    ) == ["7", "8"]
    for wrong in (
        {"encoding": "x"},
        {"encoding": "ascii"},
        {"decimal": ";"},
        {"header": True},
        {"header": 9},
    ):
        with pytest.raises(TableError):
            read("k,v\né,1\n", **wrong)


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("k,n|a,1|b,5", {"": (2, 2)}),
        ("Ventes;|k;n|a;1,5|b;5|;|Achats;|;|x;m|c;7|d;2|e;4", {"Ventes": (2, 2), "Achats": (3, 2)}),
        ('k,n|"a|a",1|b,5||x,m,o|c,7,1|d,2,1||Last|y,p|e,4',
         {"Table 1": (2, 2), "Table 2": (2, 3), "Last": (1, 2)}),
        ("k,n,,x,m|a,1,,c,7|b,5,,,", {"Table 1": (2, 2), "Table 2": (1, 2)}),
    ],
)  # fmt: skip
def test_several_tables(save, text, shapes):
    found = delimited.read_all(save(lines(text)))
    assert {title: reading.frame.shape for title, reading in found.items()} == shapes


@pytest.fixture
def sheet(save):
    """Reads rows as a sheet, after `change` has styled it. Gives the frame and its warnings."""

    def sheet(rows, change=lambda _: None, formats=()):
        book, file = openpyxl.Workbook(), io.BytesIO()
        for row in rows:
            book.active.append(row)
        for row, code in enumerate(formats, 2):
            book.active.cell(row, 2).number_format = code
        change(book.active)
        book.save(file)
        frame = read_table(save(file.getvalue(), "t.xlsx"))
        return frame, dict(frame.attrs["warnings"])

    return sheet


@pytest.mark.parametrize(
    ("cells", "formats", "expected"),
    [
        ([1067, 80331], ["00000"] * 2, ["01067", "80331"]),
        ([600001, 1000001], ["000\\-0000"] * 2, ["060-0001", "100-0001"]),
        ([5, 7], ['"$"#,##0.00', "[$$-409]0"], [5, 7]),
        ([5, 7.5], ["[$CHF] 0.00", '0.00\\ "zł"'], ["5 CHF", "7.5 zł"]),
        (["1.2", "1.20"], ["@"] * 2, ["1.2", "1.20"]),
        (["a_x000D_\nb", "c_x0009_"], [], ["a\nb", "c"]),
    ],
)
def test_cells_as_shown(sheet, cells, formats, expected):
    frame, _ = sheet([["k", "v"], *(["a", cell] for cell in cells)], formats=formats)
    assert frame.v.tolist() == expected


def test_a_merged_label_repeats_and_a_merged_amount_does_not(sheet):
    rows = [
        ["Year", "Team", "Task", "Fee"],
        [2024, "Rot", "a", 50],
        [None, None, "b"],
        [2025, "Blau", "c", 7],
    ]
    frame, warnings = sheet(rows, lambda s: [s.merge_cells(f"{c}2:{c}3") for c in "ABD"])
    assert (frame.Year[1], frame.Team[1], frame.Fee.sum()) == (2024, "Rot", 57)
    assert "D2:D3" in warnings["merged_cells"]


@pytest.mark.parametrize(("kind", "place"), [("row", 3), ("column", "B")])
def test_what_is_hidden_is_read_and_reported(sheet, kind, place):
    def hide(sheet):
        getattr(sheet, f"{kind}_dimensions")[place].hidden = True

    frame, warnings = sheet([["k", "v"], ["a", 1], ["b", 5]], hide)
    assert frame.v.sum() == 6
    assert warnings["hidden_rows"].endswith(f"included: {place}")


def test_far_dates_in_old_parquet(read):
    days, file = [datetime(9999, 12, 31), datetime(1500, 1, 1)], io.BytesIO()
    pq.write_table(
        pa.table({"v": days}), file, use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert read(file.getvalue(), "t.parquet").v.tolist() == days


def test_a_large_file_is_read_like_a_small_one(save):
    rows = "".join(f"{n},{'x' * 400},{n % 7}\n" for n in range(1, 22_001))
    total = sum(n % 7 for n in range(1, 22_001))
    for last, encoding in (
        ("Total", "ascii"),
        ("Összes tétel", "utf-8"),
        ("Größe gesamt", "cp1252"),
    ):
        frame = read_table(save(f"id,k,n\n{rows},{last},{total}\n(22000 rows)\n".encode(encoding)))
        assert (len(frame), frame.n.sum(), frame.attrs["totals"][0]["k"]) == (22_000, total, last)


def test_very_many_columns(save):
    rows = [
        [f"c{n}" for n in range(3000)],
        *([str(n * k + 3) for n in range(3000)] for k in (2, 5)),
    ]
    frame = read_table(save("\n".join(map(",".join, rows))))
    assert (frame.shape, frame.c2999[1]) == ((2, 3000), 14_998)


def test_a_large_frame_can_be_changed(save):
    frame = read_table(save("n,x,day,flag\n" + "1,2.5,2024-01-02,true\n" * 100_001))
    frame.loc[0] = [7, 0.5, datetime(2020, 1, 1), False]
    assert frame.n.sum() == 100_007
