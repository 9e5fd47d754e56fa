import json
import shutil

import pyarrow as pa
import pytest
from deltalake import write_deltalake

HOST = "onelake.dfs.fabric.microsoft.com"
WORKSPACE, ITEM = "11111111-1111-1111-1111-111111111111", "22222222-2222-2222-2222-222222222222"
EVERYTHING = """[
    len(lake.list_sources()),
    int(lake.query('SELECT sum(amount) FROM orders WHERE year = 2025').iloc[0, 0]),
    lake.fetch('Files/Q1 plans/é 100%.txt').read_text()]"""


@pytest.mark.parametrize(
    ("folder", "url"),
    [
        ("Finance/Books.Lakehouse", f"abfss://Finance@{HOST}/Books.Lakehouse"),
        (f"{WORKSPACE}/{ITEM}", f"abfss://{WORKSPACE}@{HOST}/{ITEM}"),
        ("Finance/Our Lake.Lakehouse", f"https://{HOST}/Finance/Our%20Lake.Lakehouse"),
    ],
)
def test_names_and_guids_with_paging_and_throttling(
    answer, onelake, identity, build_lake, folder, url
):
    build_lake(onelake.folder / folder)
    onelake.page_size, onelake.throttle_every, onelake.throttled = 1, 5, 0
    assert answer(url, EVERYTHING) == [5, 22, "plan"]
    assert onelake.throttled
    assert any("marker" in asked.query for asked in onelake.asked)
    assert all(identity.accepts(asked, "https://storage.azure.com") for asked in onelake.asked)
    read = {asked.path for asked in onelake.asked if asked.path.endswith(".parquet")}
    assert ["/year=2025/" in path for path in read] == [True]


def test_without_schemas_and_with_a_refused_table(ask, api, onelake, identity):
    tables = onelake.folder / "Finance/Flat.Lakehouse/Tables"
    for name in ("open", "secured"):
        write_deltalake(tables / name, pa.table({"a": [1]}))
    onelake.forbidden.add("Finance/Flat.Lakehouse/Tables/secured")
    code = "SUBMIT(answer=[len(lake.query('FROM open')), refusal(lake.query, 'FROM secured')])"
    run, _ = ask(f"abfss://Finance@{HOST}/Flat.Lakehouse", code)
    rows, refusal = run["payload"]["answer"]
    assert (rows, "403" in refusal) == (1, True)
    assert not any(token in str(api.trajectory(run["id"])) for token in identity.issued)


@pytest.mark.parametrize(
    ("item", "told"),
    [("Absent.Lakehouse", "no Delta tables"), (ITEM, "two GUIDs"), ("Shut.Lakehouse", "no access")],
)
def test_a_wrong_address_fails_before_any_model_call(ask, onelake, item, told):
    (onelake.folder / "Finance").mkdir(exist_ok=True)
    onelake.forbidden.add("Finance/Shut.Lakehouse")
    run, task = ask(f"abfss://Finance@{HOST}/{item}", "SUBMIT(1)")
    assert (told in run["error"]["message"], task.requests) == (True, []), run["error"]


def test_a_workspace_name_with_a_space_serves_only_files(ask, answer, onelake, build_lake):
    build_lake(onelake.folder / "Sales Team/A.Lakehouse")
    url = f"https://{HOST}/Sales Team/A.Lakehouse"
    assert answer(url, "lake.fetch('targets.csv').read_text()[:6]", files="*.csv") == "region"
    assert "Use the GUIDs" in ask(url, "SUBMIT(1)")[0]["error"]["message"]


@pytest.mark.parametrize("part", ["data", "vector", "vector_prefix"])
def test_a_log_cannot_borrow_the_credential_for_other_places(answer, onelake, part):
    table = onelake.folder / f"Finance/{part}.Lakehouse/Tables/t"
    write_deltalake(table, pa.table({"a": [1, 2]}))
    shutil.copytree(table, onelake.folder / f"Finance/Theirs.Lakehouse/{part}")
    log = table / "_delta_log/00000000000000000000.json"
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    [add] = [action["add"] for action in actions if "add" in action]
    [protocol] = [action["protocol"] for action in actions if "protocol" in action]
    protocol |= {"minReaderVersion": 3, "minWriterVersion": 7}
    protocol |= {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
    theirs = f"abfss://Finance@{HOST}/Theirs.Lakehouse/{part}/{add['path']}"
    vector = {"offset": 1, "sizeInBytes": 34, "cardinality": 1}
    if part == "data":
        add["path"] = theirs
    elif part == "vector":
        add["deletionVector"] = vector | {"storageType": "p", "pathOrInlineDv": theirs}
    else:
        coded = "../../../Theirs.Lakehouse^-aqEH.-t@S}K{vb[*k^"
        add["deletionVector"] = vector | {"storageType": "u", "pathOrInlineDv": coded}
    log.write_text("\n".join(map(json.dumps, actions)))
    told = answer(f"abfss://Finance@{HOST}/{part}.Lakehouse", "refusal(lake.query, 'FROM t')")
    assert not [asked.path for asked in onelake.asked if "Theirs" in asked.path]
    assert "outside its folder" in told
