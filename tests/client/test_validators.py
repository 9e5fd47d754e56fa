"""Plain functions as validators."""

import functools
import re
import xml.dom.minidom
from decimal import Decimal
from math import isclose as near
from pathlib import Path

import httpx
import numpy as np
import pytest
from jsonschema import validate

from rlmd_client import UsageError
from rlmd_client.validators import as_validator

LIMITS = {"least": 5}
PATTERN = re.compile("x")


def factorial(n):
    return n * factorial(n - 1) if n else 1


def at_least(least):
    def holds(value):
        return value >= least

    return holds


def test_a_function_takes_along_what_it_names(client, task):
    above_one, above_five, step = at_least(1), at_least(LIMITS["least"]), 2

    def is_right(payload: Path, *, even=step, scale=factorial) -> httpx.Client:
        text = """a
        b"""
        assert text == "a\n        b"
        validate(payload, {"required": ["answer"]})
        assert xml.dom.minidom.parseString("<a/>").firstChild.tagName == "a"
        assert above_one(payload["answer"]), "below one"
        assert above_five(payload["answer"]), f"below {LIMITS['least']}"
        assert near(np.sum([scale(3) for _ in "x"]), Decimal(payload["answer"]))
        assert payload["answer"] % even == 0

    step = 7
    scripted = task("SUBMIT(3)", "SUBMIT(6)")
    run = client.run(**scripted.spec, validators=[is_right])
    assert "below 5" in scripted.feedback[0]
    assert run.checks[-1] == {"name": "is_right", "verdict": "passed", "message": None}


def uses_an_object(payload):
    return PATTERN.match(payload)


def uses_one_indirectly(payload):
    return [uses_an_object(item) for item in payload]


def uses_a_missing_library(payload):
    return httpx.URL(payload)


def uses_nothing_known(payload):
    return absent  # noqa: F821


def keeps_count(payload):
    global LIMITS
    LIMITS = {}


@functools.singledispatch
def decorated(payload):
    return None


@pytest.mark.parametrize(
    ("function", "told"),
    [
        (uses_an_object, "`PATTERN`, a Pattern"),
        (uses_one_indirectly, "`uses_one_indirectly` cannot be sent: it uses `PATTERN`"),
        (uses_a_missing_library, "`httpx`, a module"),
        (uses_nothing_known, "`absent`, which is not defined"),
        (keeps_count, "`global`"),
        (decorated, "decorator"),
        (functools.partial(factorial), "not a partial"),
    ],
)
def test_what_cannot_be_carried_is_named(function, told):
    with pytest.raises(UsageError, match=told):
        as_validator(function)


def test_a_function_with_no_source_is_refused():
    exec("def typed(payload): pass", names := {})
    with pytest.raises(UsageError, match="source of `typed`"):
        as_validator(names["typed"])
