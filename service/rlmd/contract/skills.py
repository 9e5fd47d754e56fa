"""Skills: advice for the model, written as Markdown with frontmatter, and how they are chosen."""

import re
from collections.abc import Collection, Iterable, Mapping

import yaml
from pydantic import Field

from rlmd.contract.documents import Document, require_known, validate
from rlmd.contract.spec import RunSpec, ValidatorCode
from rlmd.errors import Invalid

MAX_SKILL_CHARACTERS = 20_000
MAX_ROUTED = 2


class AppliesWhen(Document):
    """When a run gets a skill unasked. If `keywords` and `inputs` are given, both must match."""

    always: bool = False
    keywords: list[str] = Field([], max_length=100, description="Words or phrases of the task.")
    inputs: list[str] = Field([], description="File suffixes such as `.pdf`, or handle kinds.")

    def score(self, task: str, kinds: Collection[str]) -> int:
        words = sum(
            re.search(rf"(?<!\w){re.escape(keyword.casefold())}s?(?!\w)", task) is not None
            for keyword in self.keywords
        )
        inputs = any(kind.lower() in kinds for kind in self.inputs)
        if (self.keywords and not words) or (self.inputs and not inputs):
            return 0
        return words + 1 if inputs else words


class Skill(Document):
    """Instructions for the model, which a run is given by name or when they apply to it."""

    name: str = Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,63}$")
    description: str = ""
    applies_when: AppliesWhen = Field(AppliesWhen(), description="If unset, only when named.")
    depends_on: list[str] = []
    excludes: list[str] = []
    verifier: ValidatorCode | None = Field(None, description="A validator, run as one more check.")
    variable: str | None = Field(
        None,
        pattern=r"^[A-Za-z_]\w{0,63}$",
        description="What its examples call the input. The model reads the real one instead.",
    )
    text: str = Field(min_length=1, description="What the model reads.")

    def for_inputs(self, holders: Mapping[str, str], inputs: Collection[str]) -> "Skill":
        """`holders` has an input's Python expression for each suffix and kind of handle."""
        wanted = {kind.lower() for kind in self.applies_when.inputs}
        real = next((where for kind, where in holders.items() if kind in wanted), None)
        if not (self.variable and real):
            return self
        # An example must not assign to an input's name, or copying it would lose the input.
        assigned = re.findall(r"(?m)^(\w+) = ", self.text)
        names = {name: f"{name}_" for name in assigned if name in inputs} | {self.variable: real}
        used = re.compile(rf"""(?<![\w."'])({"|".join(names)})(?![\w"'=])""")

        def renamed(example: re.Match[str]) -> str:
            return used.sub(lambda name: names[name[0]], example[0])

        return self.model_copy(
            update={"text": re.sub(r"(?s)```python\n.*?```", renamed, self.text)}
        )


def parse_skill(markdown: str, default_name: str | None = None) -> Skill:
    if len(markdown) > MAX_SKILL_CHARACTERS:
        raise Invalid(f"A skill may have {MAX_SKILL_CHARACTERS:,} characters.")
    parts = re.match(
        r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", markdown.replace("\r\n", "\n"), re.S | re.M
    )
    if not parts:
        raise Invalid("A skill starts with YAML frontmatter between two `---` lines.")
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(parts[1])):
            raise Invalid("aliases are not allowed")
        fields = {"name": default_name, **(yaml.safe_load(parts[1]) or {})}
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        reason = " ".join(str(error).split())[:300]
        raise Invalid(f"is not a YAML mapping: {reason}", field="frontmatter") from None
    return validate(Skill, fields | {"text": parts[2].strip()})


def choose_skills(spec: RunSpec, kinds: Collection[str], known: Mapping[str, Skill]) -> list[Skill]:
    """`kinds` holds the inputs' lower-case suffixes and handle kinds. Raises Invalid."""
    require_known("skills", spec.skills or [], known)
    require_known("skip_skills", spec.skip_skills, known)
    chosen = _with_dependencies(spec.skills or [], known, spec.skip_skills)
    task = spec.task.casefold()
    scores = {name: skill.applies_when.score(task, kinds) for name, skill in known.items()}
    matches = sorted((name for name in known if scores[name]), key=lambda n: (-scores[n], n))
    always = sorted(name for name, skill in known.items() if skill.applies_when.always)
    routed = 0
    for name in always + (matches if spec.skills is None else []):
        if routed < MAX_ROUTED and name not in chosen:
            try:
                chosen = _with_dependencies([*chosen, name], known, spec.skip_skills)
            except Invalid:
                continue  # Nobody asked for this one, so it gives way.
            if name in chosen and name not in always:
                routed += 1
    # The usual ones first, so that more runs share the start of their prompt.
    return sorted(chosen.values(), key=lambda skill: skill.name not in always)


def _with_dependencies(
    names: Iterable[str], known: Mapping[str, Skill], skipped: Collection[str]
) -> dict[str, Skill]:
    chosen: dict[str, Skill] = {}
    seen = set(skipped)

    def add(name: str) -> None:
        if name not in known:
            raise Invalid(f"one depends on {name!r}, which does not exist", field="skills")
        if name not in seen:
            seen.add(name)
            for needed in known[name].depends_on:
                add(needed)
            chosen[name] = known[name]

    for name in names:
        add(name)
    for skill in chosen.values():
        if clash := chosen.keys() & skill.excludes:
            raise Invalid(f"{skill.name!r} excludes {min(clash)!r}", field="skills")
    return chosen
