"""Finds the cell in a model's reply.

Replies are only roughly Markdown, so a Markdown parser would lose code. This reads them once from
left to right, and reads Python blocks as Python, so that a fence or a tag in a string is just text.
Every pattern either moves on or cannot fail twice over the same text, which keeps the time linear.
"""

import ast
import re
from dataclasses import dataclass
from typing import Literal

from rlmd_worker.engine.code import parse

MAX_UNTAGGED_CHARACTERS = 50_000
"""Bounds the memory that parsing takes. A longer block runs only if it is tagged."""

_FENCE = r"(?<!`)`{3,}+|(?<!~)~{3,}+"
_LINE_END = r"[ \t]*+$"
_PYTHON = r"(?:python|py)3?|repl"
_TAG = r"[a-z][\w+#.-]*+"
_THINK = r"think(?:ing)?>"
_THOUGHT_END = rf"</{_THINK}(?![\"']|`(?!``))"
# Some chat templates supply the opening tag. A closing tag amid a sentence is only a mention.
_LONE_THOUGHT_END = rf"(?<![ ]){_THOUGHT_END}|{_THOUGHT_END}{_LINE_END}"
_ATTRIBUTES = r":\S++|\{[^\n}]*+\}|[\w/-]++\.py|(?:title|filename|linenums|hl_lines)=[^\n`]*+"
_FLAGS = re.IGNORECASE | re.MULTILINE | re.VERBOSE

_PROSE_TOKEN = re.compile(
    rf"""
      (?P<aside> <{_THINK} (?:(?!</?{_THINK}).)*+ </{_THINK} )
    | (?P<thought> ^[ \t]*+ <{_THINK} )
    | (?P<thought_end> {_LONE_THOUGHT_END} )
    | (?P<python>
          (?:^[ \t]*+)? (?:{_FENCE}) [ \t]*+ (?:{_PYTHON}|\{{\.?python\}}) {_LINE_END}
        | ^[ \t]*+ (?:{_FENCE}) (?:{_PYTHON}) (?: [ \t]*+ (?:{_ATTRIBUTES}) {_LINE_END} | [ \t]++ )
      )
    | (?P<untagged> (?:{_FENCE}) {_LINE_END} )
    | (?P<other>
          (?:{_FENCE}) [ \t]*+ {_TAG} {_LINE_END}
        | ^[ \t]*+ (?:{_FENCE}) {_TAG} [^\n`]*+ $
      )
    | (?P<inline_code> (?<!`) `{{3,}}+ [^\n`]++ `{{3,}}+ (?!\w) )
    """,
    _FLAGS,
)
_PYTHON_TOKEN = re.compile(
    rf"""
      \\[\s\S]
    | "{{3}} (?:[^"\\]++|\\[\s\S]|"(?!""))*+ "{{3}}
    | '{{3}} (?:[^'\\]++|\\[\s\S]|'(?!''))*+ '{{3}}
    | " (?:[^"\\\n]++|\\[\s\S])*+ "
    | ' (?:[^'\\\n]++|\\[\s\S])*+ '
    | (?P<comment> \#.* )
    | (?P<thought_end> {_LONE_THOUGHT_END} )
    | (?P<next_block> (?:`{{3,}}+|^[ \t]*+~{{3,}}+) {_TAG} {_LINE_END} )
    | (?P<close> `{{3,}}+ | (?<!~)~{{3,}}+ {_LINE_END} )
    """,
    _FLAGS,
)
_OTHER_TOKEN = re.compile(
    rf"(?P<thought_end> ^{_THOUGHT_END} ) | (?P<fence>{_FENCE}) (?P<tag>{_TAG})? {_LINE_END}",
    _FLAGS,
)
_END_OF_THOUGHT = re.compile(_THOUGHT_END, _FLAGS)
_FIRST_STATEMENT = re.compile(r"^([ \t]*+)[^\s#]", _FLAGS)
_BLOCKS = ("python", "untagged", "other")
_DSPY_CODE = "[[ ## code ## ]]"
_ACTIONS = (ast.Call, ast.Assign, ast.AugAssign, ast.Import, ast.ImportFrom, ast.FunctionDef)


@dataclass(frozen=True)
class ParsedReply:
    """Either `code` to run, which may still hold a syntax error, or the reason there is none."""

    code: str | None = None
    problem: Literal["empty", "no_code", "cut_off"] | None = None


def parse_reply(content: str, finish_reason: str) -> ParsedReply:
    if finish_reason == "length":
        return ParsedReply(problem="cut_off")
    if not content.strip():
        return ParsedReply(problem="empty")
    blocks = _find_blocks(re.sub(r"\r\n?", "\n", content))
    cells = [code for kind, code in blocks if kind == "python" and code]
    cells = cells or [code for kind, code in blocks if kind == "untagged" and _does_something(code)]
    return ParsedReply(code="\n\n".join(cells)) if cells else ParsedReply(problem="no_code")


def prose_of(content: str) -> str:
    """The words before a reply's first block, without its reasoning or DSPy's field names."""
    start = position = 0
    while (token := _PROSE_TOKEN.search(content, position)) and token.lastgroup not in _BLOCKS:
        position = token.end()
        if token.lastgroup == "thought":
            end = _END_OF_THOUGHT.search(content, position)
            position = end.end() if end else len(content)
        if token.lastgroup != "inline_code":
            start = position
    words = content[start : token.start() if token else None].partition(_DSPY_CODE)[0]
    return " ".join(re.sub(r"\[\[ ## \w+ ## \]\]", "", words).split())


def _find_blocks(text: str) -> list[tuple[str, str]]:
    """The kind and the code of each Python or untagged block outside the model's reasoning."""
    blocks: list[tuple[str, str]] = []
    position = 0
    while token := _PROSE_TOKEN.search(text, position):
        position = token.end()
        match token.lastgroup:
            case "thought":
                end = _END_OF_THOUGHT.search(text, position)
                position = end.end() if end else len(text)
            case "thought_end":
                blocks.clear()
            case "other":
                position = _skip_other_block(text, token)
            case "python" | "untagged" as kind:
                code_end, position = _find_end_of_code(text, position)
                blocks.append((kind, _unindent(text[token.end() : code_end])))
    return blocks


def _find_end_of_code(text: str, start: int) -> tuple[int, int]:
    """Where the code that begins at `start` ends, and where prose resumes."""
    end = len(text)
    glued_to_comment = None
    for token in _PYTHON_TOKEN.finditer(text, start):
        if token.lastgroup == "close":
            return token.span()
        if token.lastgroup in ("next_block", "thought_end"):
            end = token.start()
            break
        if token.lastgroup == "comment" and token[0].rstrip().endswith("```"):
            # A comment may mention a fence, so this ends the block only if nothing else does.
            glued_to_comment = token.start() + len(token[0].rstrip().rstrip("`")), token.end()
    return glued_to_comment or (end, end)


def _skip_other_block(text: str, opening: re.Match[str]) -> int:
    """Where prose resumes after a block in another language, with any blocks nested in it."""
    opened = opening[0].lstrip()
    fence = opened[: len(opened) - len(opened.lstrip(opened[0]))]
    depth = 1
    for token in _OTHER_TOKEN.finditer(text, opening.end()):
        if token["thought_end"]:
            return token.start()
        if token["fence"].startswith(fence):
            depth += 1 if token["tag"] else -1
        if depth == 0:
            return token.end()
    return len(text)


def _unindent(code: str) -> str:
    """Unlike `textwrap.dedent`, this is not stopped by a string's lines that reach the margin."""
    first = _FIRST_STATEMENT.search(code)
    margin = first[1] if first else ""
    return "\n".join(line.removeprefix(margin) for line in code.split("\n")).strip()


def _does_something(code: str) -> bool:
    """Untagged blocks often hold sample output, and a bare word or a dict is valid Python too."""
    if len(code) > MAX_UNTAGGED_CHARACTERS:
        return False
    return any(isinstance(node, _ACTIONS) for node in ast.walk(parse(code)))
