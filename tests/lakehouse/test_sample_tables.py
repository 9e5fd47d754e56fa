import shutil

import obstore
import pytest

from harness.azurite import ACCOUNT

# Python's own values, so that a float cannot pass for a decimal or an integer.
COMPARE = """
import concurrent.futures, pandas as pd, pyarrow.parquet as pq
def canonical(value):
    if isinstance(value, pd.Timestamp): value = value.to_pydatetime()
    if getattr(value, "tzinfo", None): return f"UTC {value.timestamp()}"
    if isinstance(value, dict): return sorted((repr(k), canonical(v)) for k, v in value.items())
    if isinstance(value, list): return [canonical(item) for item in value]
    return "None" if pd.isna(value) else repr(value)
def compare(name):
    ours = lake.query("SELECT * FROM t", sources={"t": name}).to_dict("records")
    theirs = pq.read_table(expected[name]).to_pylist(maps_as_pydicts="strict")
    ours, theirs = (sorted(str(canonical(row)) for row in rows) for rows in (ours, theirs))
    if name.startswith("dv-"):  # Skipping partitions must not shift the deleted rows.
        kept = lake.query("SELECT col1 FROM t WHERE part IN (2, 4)", sources={"t": name}).col1
        assert sorted(kept) == sorted(pd.read_parquet(expected[name]).query("part in (2, 4)").col1)
    return len(ours) if ours == theirs else next(p for p in zip(ours, theirs) if p[0] != p[1])
names = [source["name"] for source in lake.list_sources()]
SUBMIT(answer=dict(zip(names, concurrent.futures.ThreadPoolExecutor(3).map(compare, names))))
"""


@pytest.mark.parametrize("where", ["local", "azurite"])
def test_every_sample_table_gives_its_expected_rows(solve, samples, lake_root, container, where):
    folder = lake_root / f"samples-{where}"
    for part in ("delta", "delta_expected"):
        shutil.copytree(samples / "formats" / part, folder / part)
    place = str(folder / "delta")
    if where == "azurite":
        place = f"abfss://lakes@{ACCOUNT}.dfs.core.windows.net/ours/samples"
        for path in filter(lambda path: path.is_file(), (folder / "delta").rglob("*")):
            key = f"ours/samples/{path.relative_to(folder / 'delta')}"
            obstore.put(container, key, path.read_bytes())
    expected = {path.stem: {"$file": str(path)} for path in (folder / "delta_expected").iterdir()}
    inputs = {"lake": {"$lakehouse": place}, "expected": expected}
    run, task = solve(COMPARE, "SUBMIT(0)", inputs=inputs)
    assert run["outcome"] == "success", (run["error"], task.feedback)
    counts = run["payload"]["answer"]
    assert {name: rows for name, rows in counts.items() if not isinstance(rows, int)} == {}
    assert (len(counts), sum(counts.values())) == (15, 585)
