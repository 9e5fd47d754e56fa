import random
import textwrap
import warnings

import pytest

from rlmd_worker.engine.replies import ParsedReply, parse_reply

CODE = "if x:\n    print(x)"

WRAPPINGS = {
    "python": "```python\n{}\n```",
    "py": "```py\n{}\n```",
    "python3": "```python3\n{}\n```",
    "repl": "```repl\n{}\n```",
    "any case": "```Python\n{}\n```",
    "spaces around the tag": "``` python  \n{}\n```  ",
    "attributes": '```python title="a.py"\n{}\n```',
    "a file name": "```python:main.py\n{}\n```",
    "untagged": "```\n{}\n```",
    "tildes": "~~~python\n{}\n~~~",
    "four backticks": "````python\n{}\n````",
    "fences of two lengths": "````python\n{}\n```",
    "prose around": "Let's look.\n\n```python\n{}\n```\n\nThat's it.",
    "opened after prose": "Let me look.```python\n{}\n```",
    "closed on the last line": "```python\n{}```",
    "closed before prose": "```python\n{}\n``` Done.",
    "never closed": "```python\n{}\n",
    "code on the opening line": "```python {}\n```",
    "after a mention": "I'll use a ```python block, like ```this```\n```python\n{}\n```",
    "after a stray fence": "I'll use ```\n```python\n{}\n```",
    "after another language": "```sql\nSELECT 'it''s'\n```\n```python\n{}\n```",
    "after a glued block": '```json\n{{"a": 1}}```\n```python\n{}\n```',
    "beside an untagged block": "```\nold()\n```\n```python\n{}\n```\n```\ny = 2\n```",
    "after a thought": "<think>\n```python\nno()\n```\n</think>\n```python\n{}\n```",
    "after a thought on one line": "<think>```python no()```</think>```python\n{}\n```",
    "after an open fence in a thought": "<think>\n```python\nno('''\n</think>\n```py\n{}\n```",
    "after a quoted tag in a thought": (
        "<think>\n```python\ns = '</think>'\n```\n```python\nno()\n```\n</think>\n```py\n{}\n```"
    ),
    "after a closing tag alone": "Try\n```python\nno()\n```\nNo.</think>So:\n```python\n{}\n```",
    "after a closing tag in an open block": "```python\nno(\n</think>\n```python\n{}\n```",
    "after a closing tag in open SQL": "```sql\nSELECT\n</think>\n```python\n{}\n```",
    "among mentions of tags": (
        "It has <think> tags.\n```python\n{}\n```\n"
        "This drops `</think>`, the </think> tag and <think>...</think> spans."
    ),
    "after nested Markdown": "```md\n```python\nno()\n```\n```\n```python\n{}\n```",
    "after longer nested Markdown": "````md\n```python\nno()\n```\n````\n```python\n{}\n```",
}

AWKWARD_CODE = [
    'fence = "```"',
    "print('```python')",
    'text = """\n```python\nno()\n```\n"""',
    "text = '''\n```\n~~~\n'''",
    'text = """a \\""" b\n```\n"""',
    'text = "<think>a</think>"',
    'text = """\n<think>\n</think>\n"""',
    'text = """\n  kept\n   \n"""',
    "# it's about ```\nx = 1",
    '# """ and </think>\nx = 1',
    "x = ~~~y",
    "x = 'a\\\n```'",
    "rows = await fetch()",
]


def code_of(content):
    reply = parse_reply(content, "stop")
    assert reply.problem is None
    return reply.code


@pytest.mark.parametrize("wrapping", WRAPPINGS.values(), ids=WRAPPINGS)
@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["LF", "CRLF"])
def test_code_is_found_however_it_is_wrapped(wrapping, newline):
    assert code_of(wrapping.format(CODE).replace("\n", newline)) == CODE


@pytest.mark.parametrize("code", AWKWARD_CODE)
@pytest.mark.parametrize("tag", ["python", ""])
def test_fences_and_tags_in_code_are_only_text(code, tag):
    assert code_of(f"```{tag}\n{code}\n```\nDone.") == code


def test_a_block_in_a_list_loses_its_indent():
    block = textwrap.indent(f"```python\n{CODE}\n```", "    ")
    assert code_of(f"1. Look:\n{block}\n2. Then answer.") == CODE


def test_an_indented_block_may_hold_a_string_that_reaches_the_margin():
    reply = '- ```python\n  sql = """\nSELECT 1\n"""\n  run(sql)\n  ```'
    assert code_of(reply) == 'sql = """\nSELECT 1\n"""\nrun(sql)'


def test_a_fence_glued_to_a_comment_closes_the_block():
    reply = "```python\nx = 1  # one```\nThen:\n```python\ny = 2  # two```\nDone."
    assert code_of(reply) == "x = 1  # one\n\ny = 2  # two"


@pytest.mark.parametrize("between", ["\n```\nThen:\n```", "\n```\n```", "\n``````", "\n```"])
def test_blocks_are_joined_in_order(between):
    assert code_of(f"```python\nx = 1{between}python\nSUBMIT(x)\n```") == "x = 1\n\nSUBMIT(x)"


@pytest.mark.parametrize("code", ["print(", 'text = """never closed', "print('it's')", "x = \0"])
def test_a_syntax_error_is_left_for_the_model_to_see(code):
    assert code_of(f"```python\n{code}\n```\nDone.") == code


@pytest.mark.parametrize("content", ["", " \n\t"])
def test_a_blank_reply_is_empty(content):
    assert parse_reply(content, "stop") == ParsedReply(None, "empty")


@pytest.mark.parametrize("content", ["", "```python\nx = [1,", "```python\nx = 1\n```\nAnd"])
def test_a_reply_that_was_cut_off_runs_nothing(content):
    assert parse_reply(content, "length") == ParsedReply(None, "cut_off")


@pytest.mark.parametrize(
    "content",
    [
        "The answer is 5.",
        "Call `SUBMIT(5)` or ```SUBMIT(5)``` next.",
        "```md\n# Answer\n```",
        "```markdown\nRun:\n```python\nno()\n```\nThen:\n```python\nno()\n```\n```",
        "~~~md\n```python\nno()\n```\n~~~",
        "```python\n\n```",
        "```pycon\n>>> no()\n```",
        "```\nNorth\n```",
        '```\n{"total": 5}\n```',
        "```\ntotal: 5\n```",
        "```\npip install pandas\n```",
        "<think>\n```python\nno()\n```\n</think>",
        "<think>\n```python\nno()\n```",
    ],
)
def test_a_reply_without_code_says_so(content):
    assert parse_reply(content, "stop") == ParsedReply(None, "no_code")


@pytest.mark.parametrize(
    "code",
    ["f(" * 5_000, "-" * 20_000 + "f()", "f()" + "+1" * 200_000, "f('\ud800')", "f(\0)"],
    ids=["brackets", "signs", "sums", "surrogate", "null"],
)
def test_an_untagged_block_that_breaks_the_parser_is_not_code(code):
    assert parse_reply(f"```\n{code}\n```", "stop").problem == "no_code"


def test_parsing_emits_no_warning():
    code = "f('\\d', 1if x else 2)"
    with warnings.catch_warnings(record=True) as emitted:
        warnings.simplefilter("always")
        assert code_of(f"```\n{code}\n```") == code
    assert emitted == []


def test_random_replies_give_back_their_blocks():
    rng = random.Random(0)
    prose = ["", "It's next.", 'Say """.', "```sql\nSELECT 1\n```", "<think>\n```py\nno(\n</think>"]
    for _ in range(500):
        cells = ["\n".join(rng.sample(AWKWARD_CODE, 3)) for _ in range(rng.randint(1, 3))]
        reply = ""
        for code in cells:
            fence, tag = rng.choice(["```", "````", "~~~"]), rng.choice(["python", "PY", "repl"])
            margin, before_close = rng.choice(["", "  ", "\t"]), rng.choice(["\n", ""])
            block = f"{fence}{tag}\n{code}{before_close}{fence}"
            reply += f"{rng.choice(prose)}\n{textwrap.indent(block, margin, lambda _: True)}\n"
        assert code_of(reply) == "\n\n".join(cells), reply


def test_random_noise_gives_code_or_a_problem():
    rng = random.Random(0)
    pieces = ["```", "~~~", "python", "md", "<think>", "</think>", '"""', "f()", *"\n\n\r '\"\\#`"]
    for _ in range(3_000):
        content = "".join(rng.choices(pieces, k=rng.randint(0, 25)))
        reply = parse_reply(content, "stop")
        assert bool(reply.code) != bool(reply.problem), content
