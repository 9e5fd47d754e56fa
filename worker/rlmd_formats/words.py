"""The words by which a task, a name and a file's content are matched."""

import re
import unicodedata
from functools import lru_cache

UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""The scripts that put no space between words."""
_RUN = re.compile(rf"[{UNSPACED}]{{2,}}")
_CODE = re.compile(r"[a-z]*\d+[a-z\d]*")


def words_of(text: str) -> set[str]:
    """`FactOrderLines` and `order_line` share `order` and `line`. Of numbers, only years count."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return set(map(_stem, set(re.findall(r"[^\W\d_]{2,}|(?<!\d)\d{4}(?!\d)", spaced))))


def terms_of(text: str) -> set[str]:
    """The words without accents, codes such as `s017`, and pairs in scripts that have no spaces."""
    if not text.isascii():
        bare = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
        text = unicodedata.normalize("NFC", bare)
    pairs = {run[at : at + 2] for run in _RUN.findall(text) for at in range(len(run) - 1)}
    return words_of(text) | pairs | {code for code in _CODE.findall(text.lower()) if len(code) > 1}


@lru_cache(maxsize=4096)
def _stem(word: str) -> str:
    return re.sub(r"(?<=...)(ies|y|es|ed|e|(?<!s)s)$", "", word)


# Every document has these and no table does, so their rarity says nothing.
FILLERS = terms_of(
    "the of in on at to for by and or is are was were be it its as an that this with from what "
    "which who how many much do does did has have had all each per give our we file folder"
)
