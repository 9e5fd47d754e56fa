"""Hiding masked values in the messages of readers and checks."""

import re
from collections.abc import Mapping

from rlmd_worker.masking.vault import Vault

# A value that was cut short is no longer found, so the words on both sides of a cut go too.
_LETTER = r"""(?:[^\s'"]|(?<=\w)'(?=\w))"""
_CUT_SHORT = re.compile(
    rf"(?:{_LETTER}{{1,60}} ){{0,3}}{_LETTER}{{0,60}}(?:…|\.\.\.)"
    rf"(?:{_LETTER}{{1,60}}(?: {_LETTER}{{1,60}}){{0,3}})?"
)
_AFTER_A_CUT = re.compile(rf"(?<=characters cut\] … )(?:{_LETTER}{{1,60}} ?){{1,4}}")
_LONGEST_MESSAGE = 2000


def hide_in_messages(
    vault: Vault, messages: list[str], submitted: Mapping[str, str] | None = None
) -> list[str]:
    """As `Vault.hide`, for text in which a program may have escaped values or cut them short.

    `submitted` gives the model's own words for each text that checks got. Where a message
    repeats one, those words come back, so that a right guess looks like a wrong one.
    """
    if vault.is_empty:
        return messages
    marked = [f"{text}…" if len(text) == _LONGEST_MESSAGE else text for text in messages]
    plain = [_AFTER_A_CUT.sub("", _unescaped(text)) for text in marked]
    whole = "\n".join(plain)
    echoed = {real: own for real, own in (submitted or {}).items() if real in whole}
    hidden = vault.hide([*plain, *echoed])
    own_words = dict(zip(hidden[len(plain) :], echoed.values(), strict=True))
    return [_CUT_SHORT.sub("…", _replaced(text, own_words)) for text in hidden[: len(plain)]]


def _replaced(text: str, replacements: Mapping[str, str]) -> str:
    """Whole words only, the longest first. One or two letters could be any word of the text."""
    phrases = sorted((each for each in replacements if len(each) > 2), key=len, reverse=True)
    pattern = rf"(?<!\w)(?:{'|'.join(map(re.escape, phrases)) or '(?!)'})(?!\w)"
    return re.sub(pattern, lambda found: replacements[found[0]], text)


def _unescaped(text: str) -> str:
    def letter(found: re.Match[str]) -> str:
        code = int(found[1] or found[2], 16)
        return found[0] if 0xD800 <= code <= 0xDFFF else chr(code)

    text = re.sub(r"\\{1,8}(?:u([0-9a-f]{4})|x([0-9a-f]{2}))", letter, text)
    return re.sub(r"\\{1,8}(?=['\"/])", "", re.sub(r"\\{1,8}[nt]", " ", text))
