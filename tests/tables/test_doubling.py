"""The preview tells of repeated rows only where they are a sign of doubled data."""

import random

import pandas as pd
import pytest

from rlmd_formats.tables import preview_table
from rlmd_formats.tables.doubling import doubled_rows

PRICES = {"tea": 2.4, "coffee": 3.1, "cake": 4.25, "soup": 5.9, "juice": 3.35}


def sale(pick, _):
    item, count = pick.choice(list(PRICES)), pick.choice([1, 1, 1, 2, 2, 3])
    return {"item": item, "price": PRICES[item], "count": count, "total": count * PRICES[item]}


def answer(pick, _):
    score = pick.randint(1, 5)
    return {"site": pick.choice("ABC"), "score": score, "again": score + pick.random() * 2 > 4}


def order(pick, number):
    return {"order_id": number, "region": pick.choice("NS"), "paid": pick.random() < 0.9}


def ticket(pick, number):
    return {"case": f"C-{number}", "team": pick.choice("ABC"), "open": pick.random() < 0.2}


def payment(pick, _):
    return {
        "day": pick.randint(1, 30),
        "shop": pick.choice("ABC"),
        "sum": pick.randint(1, 10**5) / 100,
    }


def takings(pick, number):
    return {"day": number // 5, "shop": "ABCDE"[number % 5], "sum": pick.randint(1, 10**5) / 100}


def share_noted(row, rows, doubled):
    noted = 0
    for seed in range(20):
        pick = random.Random(seed)
        records = [row(pick, number) for number in range(rows)]
        noted += bool(doubled_rows(pd.DataFrame(records + records[:doubled])))
    return noted / 20


@pytest.mark.parametrize("rows", [5, 12, 40, 500])
@pytest.mark.parametrize("row", [sale, answer])
def test_rows_that_are_equal_by_chance_are_not_noted(row, rows):
    assert share_noted(row, rows, 0) <= 0.05


@pytest.mark.parametrize(
    ("row", "rows", "doubled"),
    [
        (order, 4, 1),
        (order, 500, 500),
        (ticket, 100, 1),
        (payment, 10, 10),
        (payment, 50, 1),
        (takings, 200, 5),
        (takings, 200, 200),
    ],
)
def test_doubled_rows_are_noted(row, rows, doubled):
    assert share_noted(row, rows, doubled) >= 0.9


def test_the_preview_tells_only_of_doubled_rows(save):
    rows = "1,N,tea\n2,S,cake\n1,N,tea\n3,N,soup\n"
    note = "Rows that repeat an earlier row, kept: 1"
    assert note in preview_table(save(f"sale_id,region,item\n{rows}"), 2500)["text"]
    assert note not in preview_table(save(f"units,region,item\n{rows}"), 2500)["text"]
