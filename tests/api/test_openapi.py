import write_openapi
from rlmd.api.routes.runs import EXAMPLE_SPEC
from rlmd.contract.spec import RunSpec


def test_the_committed_document_is_current():
    committed = write_openapi.PATH.read_text(encoding="utf-8")
    assert committed == write_openapi.render(), "Run scripts/write_openapi.py."


def test_the_example_is_a_valid_spec():
    assert list(RunSpec.model_validate(EXAMPLE_SPEC).outputs) == ["region", "revenue"]
