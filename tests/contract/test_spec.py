import json

from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from rlmd.contract.documents import parse_json, validate
from rlmd.contract.events import EVENT, RunQueued
from rlmd.contract.handles import find_handles
from rlmd.contract.outputs import output_schemas
from rlmd.contract.spec import RunSpec
from rlmd.errors import Invalid

KEYS = st.sampled_from(["a", "type", "$ref", "$schema", "$id", "items", "$file", "code", "enum"])
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)
VALUES = st.recursive(
    SCALARS | st.text(max_size=8) | st.sampled_from(["str", "list[int]", "#", "string"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
TYPED = st.recursive(
    st.sampled_from([("str", "x"), ("int", 1), ("float", 0.5), ("bool", True)]),
    lambda inner: (
        inner.map(lambda t: (f"list[{t[0]}]", [t[1]]))
        | inner.map(lambda t: (f"dict[str, {t[0]}]", {"k": t[1]}))
    ),
)


@given(st.sampled_from(sorted(RunSpec.model_fields)), VALUES)
def test_any_field_is_refused_by_name_or_survives_the_log(field, value):
    try:
        spec = validate(RunSpec, parse_json(json.dumps({"task": "x", field: value}).encode()))
    except Invalid as error:
        assert error.field.startswith(field)
    else:
        assert EVENT.validate_json(RunQueued(run_id="r", spec=spec).model_dump_json()).spec == spec


@given(TYPED)
def test_a_shorthand_takes_its_own_type_and_no_other(typed):
    shorthand, value = typed
    schema = Draft202012Validator(output_schemas({"a": shorthand})["a"])
    assert schema.is_valid(value)
    assert not schema.is_valid([value])
    assert not schema.is_valid(None)


def test_handles_are_found_at_any_depth_and_other_dollar_keys_are_data():
    inputs = {"a": [{"b c": {"$file": "x"}}], "schema": {"$ref": "#", "$filter": "x"}}
    assert list(find_handles(inputs)) == ["a[0]['b c']"]


def test_a_byte_order_mark_is_allowed():
    assert parse_json('\ufeff{"task": "é"}'.encode()) == {"task": "é"}
