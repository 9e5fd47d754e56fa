"""What the fields' regular expressions ask for, in words."""

NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
"""Of a tenant, a model's alias, a scope, a recipe and the like."""

_NAME = "must be up to 64 letters, digits, dots, hyphens or underscores, and not start with a sign"
_CURSOR = "must be the `next` of an earlier page"
_IDENTIFIER = "must be letters, digits or underscores, and not start with a digit"
_RULES = {
    r"\S": "must not be blank",
    r"^[^\x00]*$": "must not hold a null character",
    r"^[^\x00-\x1f]*$": "must not hold a line break or another control character",
    NAME: _NAME,
    r"^[a-z0-9][a-z0-9_-]{0,63}$": (
        "must be up to 64 lower-case letters, digits, hyphens or underscores, "
        "starting with a letter or digit"
    ),
    r"^[A-Za-z_][A-Za-z0-9_]*$": _IDENTIFIER,
    r"^[A-Za-z_]\w{0,63}$": f"{_IDENTIFIER}; 64 at most",
    r"^run_[0-9a-f]+$": "must be a run's id",
    r"^guideline_[0-9a-f]{32}$": "must be a guideline's id",
    r"^[0-9a-f]{64}$": "must be a SHA-256 in lower-case hexadecimal",
    r"^[0-9]{1,9}$": _CURSOR,
    r"^[1-9][0-9]{0,14}-[0-9]{1,9}$": _CURSOR,
    r"^data:image/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]+$": (
        "must be a PNG, JPEG, GIF or WebP image as a base64 data URL"
    ),
}


def rule_in_words(pattern: str) -> str:
    return _RULES.get(pattern, "is not in the form that this field takes")
