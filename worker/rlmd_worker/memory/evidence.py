"""What the mining call is told of a run, with the data's text taken out.

A run's model can repeat or reword what a file told it, in a string, a name or an error. So
text passes only if the caller wrote it, or if it is a short name or a known term.
"""

import ast
import builtins
import re
import sys
from collections.abc import Callable, Collection

from rlmd.contract.events import RunPrepared
from rlmd.contract.handles import BOUND_NAMES
from rlmd.contract.history import History
from rlmd.contract.spec import PythonValidator
from rlmd_confined.cell.clip import clip
from rlmd_formats.personal import scrub
from rlmd_worker.engine.code import parse
from rlmd_worker.engine.ports import Failure
from rlmd_worker.memory import vocabulary
from rlmd_worker.memory.screening import HIDDEN, column_names

TASK_CHARACTERS = 300
CODE_CHARACTERS = 1500
FAILURE_CHARACTERS = 600
NAME_WORDS = 3
NAME_CHARACTERS = 30
_PARTS = re.compile(r"[A-Z]*[^\W\d_A-Z]+|[A-Z]+")
_TOKEN = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")|\w+|[^\x00-\x7f]+""")
_QUERY = re.compile(r"\s*(select|with|from|evaluate|define)\s", re.IGNORECASE)
_QUERY_COMMENT = re.compile(r"--.*|//.*|/\*[\s\S]*?(\*/|$)")
_FORMAT = re.compile(r"%[a-zA-Z]|\\[a-zA-Z]|\[[\^]?(?:\w-\w)+|^[\d,.]*[fd%]$")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%[.\d]*[sdrf]")
_REPEATS = re.compile(rf"{HIDDEN}(?:\s*{HIDDEN})+")
_RAISED = re.compile(r"[\w.]+(?=:|$)")
_PROVIDED = {*BOUND_NAMES, *vars(builtins), *sys.stdlib_module_names, *vocabulary.LIBRARIES}


class Evidence:
    """One run's task, code and failures, as the mining call may see them."""

    def __init__(self, history: History, hide_figures: Callable[[str], str]) -> None:
        spec, prepared = history.spec, history.last(RunPrepared)
        self._hide_figures = hide_figures
        # A child's task was written by a model, and a masked run's may name masked values.
        task = (
            ""
            if history.queued.depth or (prepared and prepared.masked)
            else " ".join(spec.task.split())
        )
        self.task = task[:TASK_CHARACTERS]
        sources = list(prepared.verifiers.values()) if prepared else []
        sources += [v.code for v in spec.validators if isinstance(v, PythonValidator)]
        said = [text for source in sources for text in _strings(source)]
        said += [v.message or "" for v in spec.validators if not isinstance(v, PythonValidator)]
        pieces = {piece.strip() for text in said for piece in _PLACEHOLDER.split(text)}
        self._phrases = sorted((piece for piece in pieces if " " in piece), key=len, reverse=True)
        self._task = task.casefold()
        columns = column_names(prepared)
        columns += [re.split("[!.]", name)[-1] for name in columns]  # Without its sheet or table.
        names = [*columns, *spec.inputs, *spec.outputs, *spec.tools]
        self._names = {name for name in names if _is_short(name) and scrub(name) == name}

    def code(self, cells: list[str]) -> list[str]:
        """Without comments, and with the same new names for variables in every cell."""
        trees = [parse(cell) for cell in cells]
        nodes = [node for tree in trees for node in ast.walk(tree)]
        own = dict.fromkeys(name for node in nodes if (name := _variable(node)))
        imported = {node.name for node in nodes if isinstance(node, ast.alias)}
        kept = self._names | imported
        renamed = [name for name in own if name not in kept and len(name) > 3]
        aliases = {name: f"v{number}" for number, name in enumerate(renamed, 1)}
        for node in nodes:
            self._clean(node, aliases)
        texts = (ast.unparse(tree) or "# It could not be parsed." for tree in trees)
        return [clip(self._hide_figures(text), CODE_CHARACTERS) for text in texts]

    def failure(self, failure: Failure) -> str:
        """A validator's own words, and of the rest only what reads as a library's message."""
        message = failure.message[: 4 * FAILURE_CHARACTERS]
        kind = _RAISED.match(message)
        lead = kind[0] if kind and _is_exception(kind[0]) else ""
        phrases = [re.escape(phrase) for phrase in self._phrases if phrase in message]
        parts = re.split(f"({'|'.join(phrases) or '(?!)'})", message.removeprefix(lead))
        parts[::2] = map(self._known_start, parts[::2])
        return clip(self._hide_figures(lead + "".join(parts)), FAILURE_CHARACTERS)

    def _clean(self, node: ast.AST, aliases: dict[str, str]) -> None:
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str):
                node.value = self._string(node.value)
            elif isinstance(node.value, bytes):
                node.value = self._string(node.value.decode(errors="replace")).encode()
            return

        def name(text: str) -> str:
            is_library = isinstance(node, ast.Attribute | ast.keyword | ast.alias | ast.ImportFrom)
            if text in aliases and not is_library:
                return aliases[text]
            return text if all(map(_is_short, text.split(".")[:3])) and text.count(".") < 3 else "_"

        # Every other text in a syntax tree is an identifier.
        for field, value in ast.iter_fields(node):
            if isinstance(value, str):
                setattr(node, field, name(value))
            elif isinstance(value, list) and value and isinstance(value[0], str):
                setattr(node, field, list(map(name, value)))

    def _string(self, text: str) -> str:
        if not _QUERY.match(text):
            return text if self._is_known(text) else HIDDEN
        query = _TOKEN.sub(
            lambda token: token[0] if self._passes(token[0], vocabulary.QUERIES) else HIDDEN,
            _QUERY_COMMENT.sub("", text),
        )
        return _REPEATS.sub(HIDDEN, query)

    def _is_known(self, text: str) -> bool:
        if text in self._names or re.search(rf"\b{re.escape(text.casefold())}\b", self._task):
            return True
        words = re.findall(r"[^\W\d_]+", _FORMAT.sub("", text).casefold())
        is_option = all(word in vocabulary.OPTIONS or len(word) == 1 for word in words)
        plain = text.isascii() or not words
        is_figure = sum(map(str.isdigit, text)) > 4 and "%" not in text and "iso" not in words
        return is_option and plain and not is_figure and len(words) <= NAME_WORDS and len(text) < 40

    def _passes(self, token: str, known: Collection[str]) -> bool:
        if token[0] in "'\"":
            return self._is_known(token[1:-1]) or token[1:-1].casefold() in known
        term = token.casefold()
        return (
            token in self._names
            or term in known
            or token.isdecimal()
            or (term.rstrip("0123456789") in known and len(term) < 12)
        )

    def _known_start(self, text: str) -> str:
        """Up to the first unknown word outside quotes, where the data's own text may begin."""
        result, done = "", 0
        for token in _TOKEN.finditer(text):
            result, done = result + text[done : token.start()], token.end()
            if self._passes(token[0], vocabulary.ERRORS):
                result += token[0]
            elif token[0][0] in "'\"":
                result += f"'{HIDDEN}'"
            else:
                return result + HIDDEN + (" " if text.endswith(" ") else "")
        return result + text[done:]


def _is_short(name: str) -> bool:
    """Too short to hold an order. Scripts without spaces say more in a character."""
    return len(name.encode()) <= NAME_CHARACTERS and len(_PARTS.findall(name)) <= NAME_WORDS


def _is_exception(name: str) -> bool:
    parts = {part.casefold() for part in _PARTS.findall(name)}
    return hasattr(builtins, name) or parts <= vocabulary.ERRORS


def _variable(node: ast.AST) -> str | None:
    """Also one that is only read, as a cell that is not shown may have named it."""
    match node:
        case ast.Name(id=name, ctx=ast.Load()):
            return None if name in _PROVIDED else name
        case ast.Name(id=name) | ast.arg(arg=name):
            return name
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
    return None


def _strings(source: str) -> list[str]:
    constants = (node.value for node in ast.walk(parse(source)) if isinstance(node, ast.Constant))
    return [value for value in constants if isinstance(value, str)]
