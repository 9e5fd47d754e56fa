# ruff: noqa: F821
"""A cell that solves the task, with the inputs bound as variables. A test runs it."""

import re

import openpyxl
import pdfplumber

with pdfplumber.open(policy) as document:
    tolerance = int(re.search(r"(\d+)%", document.pages[0].extract_text())[1]) / 100
booked = lake.query("SELECT region, sum(revenue) AS booked FROM orders GROUP BY region")
reported = model.measure("Revenue", groupby=["Store[Region]"])
reported.columns = ["region", "reported"]
table = booked.merge(targets.table(), on="region").merge(reported, on="region")
table = table.sort_values("region")
table["missed"] = table["booked"] < table["target"] * (1 - tolerance)

book = openpyxl.Workbook()
write_rows(book.active, table)
book.save(path := reports.stage("review.xlsx"))
reports.publish(path)
SUBMIT(workbook=path, missed=table.loc[table["missed"], "region"].tolist())
