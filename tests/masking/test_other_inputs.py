import gzip

import pytest

LINE = b"INFO 09:00 signed in: Quillon Varre\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.log", LINE), ("a.txt.gz", gzip.compress(LINE, mtime=0))],
    ids=["log", "gz"],
)
def test_a_text_with_no_mask_of_its_own_is_searched_for_masked_values(api, solve, name, content):
    staff = api.upload("staff.csv", "name,n\nQuillon Varre,1\n") | {"mask": {"name": "token"}}
    run, scripted = solve("SUBMIT(1)", inputs={"staff": staff, "text": api.upload(name, content)})
    assert not [each for each in scripted.requests if "Quillon" in each.text]
    assert "Its text names a value of a masked column" in run["error"]["message"]
