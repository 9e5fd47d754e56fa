"""The check that code does not take two spellings of a masked value, as 007 and 7, for one."""

import re

from rlmd.errors import RunFailure
from rlmd_worker.checks.check import Check
from rlmd_worker.engine.ports import Submission
from rlmd_worker.masking.vault import Spellings

_CALLS = r"(?:\.\w+(?:\([^()]*\))?)*"
_QUALIFIER = r"""[\w"'\[.(]{0,80}?"""
_END = r"""(?:\\?["'\])]|::\w+| AS \w+\))*"""
_JOINS = (
    r"""left_on=(?:\[[^\]]*)?["']ONE["'][^()]*right_on=(?:\[[^\]]*)?["']OTHER["']""",
    r"""right_on=(?:\[[^\]]*)?["']ONE["'][^()]*left_on=(?:\[[^\]]*)?["']OTHER["']""",
    rf"ONE{_END}{_CALLS}\.(?:isin|is_in|map)\([^\n]*?OTHER",
    rf"ONE{_END}{_CALLS}\)\s*(?:[-&|^]|\.(?:intersection|difference)\()\s*set\({_QUALIFIER}OTHER",
    rf"ONE{_END}\s*==\s*{_QUALIFIER}OTHER",
    rf"\b(?:ON|WHERE|AND)\s+{_QUALIFIER}ONE{_END}\s*=\s*{_QUALIFIER}OTHER",
    rf"ONE{_END}\s+(?:NOT\s+)?IN\s*\(\s*SELECT\s+(?:DISTINCT\s+)?{_QUALIFIER}OTHER",
    r"""["']ONE["']\s*:\s*["']OTHER["']""",  # A renaming.
    rf"\A(?=[\s\S]*?(?:set_index|zip)\({_QUALIFIER}OTHER)[\s\S]*?ONE{_END}{_CALLS}\.map\(",
)
_JOINS_OF_NAMESAKES = (
    r"""\bon=(?:\[[^\]]*)?["']ONE["']""",
    r"\bUSING\s*\([^)]*ONE",
    r"\bNATURAL\s+(?:\w+\s+)*JOIN\b",
    r"\bmerge\((?![^\n]*on=)[^\n]*\)",
)
_EVENING = "(?:lower|upper|casefold|title|capitalize|zfill|rjust|lstrip|ltrim|lpad|to_lowercase)"
_EVENINGS = (rf"ONE{_END}{_CALLS}\.{_EVENING}\(", rf"\b{_EVENING}\({_QUALIFIER}ONE")


def misses_a_spelling(code: str, spellings: Spellings) -> str | None:
    """What the code does that would miss matches. It goes by the usual ways of writing that."""
    one, other = _word(spellings.one), _word(spellings.other)
    are_namesakes = one.casefold() == other.casefold()

    def has_any(patterns: tuple[str, ...]) -> bool:
        either_way = ({"ONE": one, "OTHER": other}, {"ONE": other, "OTHER": one})
        filled = (_filled(pattern, words) for pattern in patterns for words in either_way)
        return any(re.search(each, code, re.IGNORECASE) for each in filled)

    joins = _JOINS + (_JOINS_OF_NAMESAKES if are_namesakes else ())
    # Ids that differ in letter case may well be two ids, and a join without a mask agrees.
    if spellings.by_leading_zeros and has_any(joins):
        return "joins"
    names_both = all(re.search(word, code, re.IGNORECASE) for word in (one, other))
    return "evens out" if names_both and has_any(_EVENINGS) else None


def _filled(pattern: str, words: dict[str, str]) -> str:
    return re.sub("|".join(words), lambda found: words[found[0]], pattern)


def _word(name: str) -> str:
    """Code often tidies `Order ID` to `order_id`."""
    return rf"(?<!\w){'[ _]'.join(map(re.escape, name.split(' ')))}(?!\w)"


class MaskedSpellings(Check):
    """No code can match two stand-ins that differ, so the run ends and pays for no more turns."""

    name = "masked_spellings"
    is_announced = False

    def judge(self, submission: Submission) -> None:
        masks, history = self.context.masks, self.context.history
        standing = [turn for run in history.chain for turn in run.standing_turns]
        code = "\n".join(turn.reply.code or "" for turn in (*standing, history.turns[-1]))
        for each in masks.vault.spellings() if masks else ():
            if use := misses_a_spelling(code, each):
                raise RunFailure(
                    "cannot_mask",
                    f"The code {use} {each.columns}, where {each.count:,} masked values are "
                    "written in two ways, as with 007 and 7. Their stand-ins differ, so the answer "
                    "would miss matches. Write them alike in the data, or leave them unmasked.",
                )
