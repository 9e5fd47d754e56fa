"""Grouping indexed files by their layout, and ranking them by a text's words."""

import math
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from rlmd.contract.handles import variable_of
from rlmd_formats.words import FILLERS, terms_of
from rlmd_worker.workspace.index import Card, Indexed, Member

IN_NAME, IN_HEADINGS, IN_VALUES, NAMED_WHOLE = 3.0, 2.0, 1.0, 20.0
MOST_TERMS = 300


@dataclass(frozen=True)
class Match:
    """A file, and how well it fits the text."""

    member: Member
    card: Card
    score: float
    terms: frozenset[str]


def ranked_groups(indexed: Indexed, text: str) -> list[list[Match]]:
    """The best group first, and in each the best file first."""
    text = text[:20_000]
    asked, spelt = sorted(terms_of(text) - FILLERS)[:MOST_TERMS], text.casefold()
    groups = defaultdict(list)
    for member, card in indexed:
        groups[_layout(member, card)].append((member, card, _weights(member, card, asked)))
    in_files = Counter(term for group in groups.values() for *_, found in group for term in found)
    in_groups = Counter(
        term for group in groups.values() for term in {t for *_, found in group for t in found}
    )
    # Rarity among layouts counts most, or 300 files of one kind would drown their own columns.
    rarity = {
        term: math.log(1 + len(groups) / in_groups[term]) + math.log(len(indexed) / count) / 4
        for term, count in in_files.items()
    }

    def match(member: Member, card: Card, found: dict[str, float]) -> Match:
        score = sum(weight * rarity[term] for term, weight in found.items())
        score += NAMED_WHOLE * ("." in member.path.name and member.path.name.casefold() in spelt)
        return Match(member, card, score, frozenset(found))

    ranked = [
        sorted((match(*each) for each in group), key=lambda each: -each.score)
        for group in groups.values()
    ]
    return sorted(ranked, key=lambda group: (-group[0].score, -len(group)))


def with_lower_suffix(name: str) -> str:
    """A folder's globs match a suffix in any letter case."""
    stem, suffix = posixpath.splitext(name)
    return stem + suffix.lower()


def without_numbers(name: str) -> str:
    """A pattern that the other files of a numbered series fit too."""
    stem, suffix = posixpath.splitext(name)
    return re.sub(r"\d+(?:[-_.]\d+)*", "*", stem) + suffix.lower()


def _layout(member: Member, card: Card) -> Hashable:
    suffix = member.path.suffix.lower()
    if card.tables:
        return suffix, tuple(frozenset(table.columns) for table in card.tables)
    return suffix, posixpath.dirname(member.name), card.is_read


def _weights(member: Member, card: Card, asked: list[str]) -> dict[str, float]:
    in_name = terms_of(f"{variable_of(member.input)} {member.name}")
    # A long text holds many words by chance.
    in_values = IN_VALUES / max(1, math.log10(len(card.terms) + 1) - 2)
    found = {}
    for term in asked:
        if term in in_name:
            found[term] = IN_NAME
        elif term in card.heading_terms:
            found[term] = IN_HEADINGS
        elif f" {term} " in card.terms:
            found[term] = in_values
    return found
