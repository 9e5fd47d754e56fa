"""Which of a folder's files a script may read, going by the names and globs in it."""

import ast
import fnmatch
import posixpath
import re

from rlmd_worker.engine.code import names_used, parse
from rlmd_worker.workspace.ranking import with_lower_suffix

_LISTINGS = {"iterdir", "listdir", "scandir", "walk"}
_RECURSIVE = {"rglob", "walk"}
LONGEST_PATH = 1000


class Reach:
    """A file is within reach if the script names or lists each step of its path."""

    def __init__(self, script: str) -> None:
        tree = parse(script)
        nodes = list(ast.walk(tree))
        called = names_used(tree) | {n.attr for n in nodes if isinstance(n, ast.Attribute)}
        paths = [path.split("/") for node in nodes for path in _paths(node)]
        steps = {step for path in paths for step in path}
        self._folders = _any_of(steps)
        self._files = _any_of({with_lower_suffix(path[-1]) for path in paths})
        self._suffixes = {step.lower() for step in steps if re.fullmatch(r"\.\w+", step)}
        self._lists = bool(called & _LISTINGS)
        self._is_recursive = bool(called & _RECURSIVE) or "**" in steps

    def covers(self, name: str) -> bool:
        *folders, file = with_lower_suffix(name).split("/")
        if not (self._is_recursive or all(map(self._folders.fullmatch, folders))):
            return False
        is_wanted = not self._suffixes or posixpath.splitext(file)[1] in self._suffixes
        return bool(self._files.fullmatch(file)) or (self._lists and is_wanted)


def _any_of(steps: set[str]) -> re.Pattern[str]:
    """Each may be a plain name or a glob."""
    return re.compile("|".join([*map(re.escape, steps), *map(fnmatch.translate, steps)]))


def _paths(node: ast.AST) -> list[str]:
    """A path may stand in quotes, as it does in SQL."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        texts = [node.value, *node.value.split("'")]
    elif isinstance(node, ast.JoinedStr):
        text = "".join(str(n.value) if isinstance(n, ast.Constant) else "*" for n in node.values)
        texts = [each for each in text.split("'") if each.strip("*")]
    else:
        return []
    return [text for text in texts if len(text) <= LONGEST_PATH]
