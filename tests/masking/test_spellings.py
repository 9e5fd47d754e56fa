"""Stand-ins of 007 and 7 differ, so code that would match them without a mask cannot."""

import pytest

from harness.service import payload_of
from rlmd_worker.checks.spellings import misses_a_spelling
from rlmd_worker.masking.vault import Spellings

FILES = {"a": "code,town,x\n007,Ely,1\n010,ELY,2\n", "b": "id,y\n7,1\n10,2\n"}
MASKS = {"a": {"code": "token", "town": "token"}, "b": {"id": "token"}}


def test_an_answer_that_rests_on_such_a_join_is_refused(api, solve):
    inputs = {k: api.upload(f"{k}.csv", text) | {"mask": MASKS[k]} for k, text in FILES.items()}
    run, _ = solve(
        "SUBMIT(len(a.table().merge(b.table(), left_on='code', right_on='id')))", inputs=inputs
    )
    assert (run["payload"], run["error"]["code"]) == (None, "cannot_mask")
    assert "joins 'code' and 'id'" in run["error"]["message"]

    run, _ = solve("SUBMIT(a.table()['code'].nunique() + b.table()['id'].nunique())", inputs=inputs)
    assert payload_of(run) == {"answer": 4}
    assert "masked_spellings" in [each["code"] for each in run["warnings"]]


@pytest.mark.parametrize(
    ("other", "use", "code"),
    [
        ("id", "joins", "a.merge(b, right_on=['day', 'id'],\n  left_on=['day', 'code'])"),
        ("id", "joins", "a[a['code'].astype(str).isin(b.id)]"),
        ("id", "joins", "names = b.set_index('id').y\na.code.map(names)"),
        ("id", "joins", "set(a['code']) & set(b['id'].dropna())"),
        ("id", "joins", "a.rename(columns={'code': 'id'}).merge(b)"),
        ("id", "joins", 'FROM a JOIN b ON CAST(a."code" AS TEXT) = b.id'),
        ("id", "joins", "FROM b WHERE id NOT IN (SELECT code FROM a)"),
        ("code", "joins", "a.merge(b, on='code')"),
        ("code", "joins", "a.merge(b, how='left')"),
        ("code", "joins", "FROM a JOIN b USING (code)"),
        ("id", "evens out", "a['code'] = a['code'].str.lstrip('0'); b.id"),
        ("code", "evens out", "SELECT count(DISTINCT ltrim(a.code, '0')) FROM a"),
        ("id", None, "a.merge(c, on='code').groupby('code')['id'].count()"),
        ("id", None, "SELECT code, count(o.id) FROM o JOIN c ON o.paid = c.paid GROUP BY code"),
        ("code", None, "a['code'] = a['code'].str.strip(); a.merge(b, on='day')"),
    ],
)
def test_the_usual_ways_to_join_or_even_out_are_found(other, use, code):
    assert misses_a_spelling(code, Spellings("code", other, 2, True)) == use
    by_letter_case = misses_a_spelling(code, Spellings("code", other, 2, False))
    assert by_letter_case == (None if use == "joins" else use)
