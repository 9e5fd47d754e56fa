"""The files of one input, as the run's sandbox gets them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlmd.contract.explanation import RunWarning
from rlmd.contract.masks import Action, Mask
from rlmd.contract.results import FileFacts
from rlmd_formats.masking import Masker
from rlmd_worker.masking.vault import Made, Unsearched, Vault

OF_A_MASKED_TABLE = "It is part of a Delta table, or is partitioned by a masked column."


@dataclass
class Masked:
    """One input's mask, and what it has found in that input."""

    vault: Vault
    mask: Mask
    columns: dict[str, Action] = field(default_factory=dict)
    matched: set[str] = field(default_factory=set)
    """The patterns that match a column."""
    warnings: list[RunWarning] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    files: dict[str, Made] = field(default_factory=dict)
    """By name, a masked copy, or the original if it needs none."""
    refusals: dict[str, str] = field(default_factory=dict)
    _unsearched: dict[str, Unsearched] = field(default_factory=dict)

    @property
    def for_queries(self) -> dict[str, Any]:
        """What a query's process needs to mask the columns that it reads."""
        return {"patterns": self.mask, "key": self.vault.key}

    def add_files(self, originals: Mapping[str, Made], folder: str = "") -> None:
        """None may be used before `search_for_values`. A cell also sees their `folder`'s name."""
        if not self.mask:
            self.files |= originals
            for name, file in originals.items():  # They may hold another input's masked values.
                self._unsearched[name] = Unsearched(str(file.path), [folder, name])
            return
        for name in filter(self.is_of_a_masked_table, originals):
            self.refusals[name] = OF_A_MASKED_TABLE
        originals = {name: file for name, file in originals.items() if name not in self.refusals}
        results = self.vault.mask_files([file.path for file in originals.values()], self.mask)
        for (name, original), (found, copy) in zip(originals.items(), results, strict=True):
            if "refusal" in found:
                self.refusals[name] = found["refusal"]
                continue
            facts = copy and copy.facts.model_copy(update={"name": original.facts.name})
            self.files[name] = Made(copy.path, facts) if copy and facts else original
            self.columns |= found["columns"]
            self.matched.update(found["patterns"])
            self.notes += [f"{name}: {note}" for note in found["notes"]]
            self.warnings += [
                RunWarning(code=code, message=f"{name}: {text}") for code, text in found["warnings"]
            ]
            path, titles = str(self.files[name].path), [folder, name, *found["names"]]
            self._unsearched[name] = Unsearched(path, titles, is_copy=copy is not None)

    def is_of_a_masked_table(self, name: str) -> bool:
        """Partitions' folders and a Delta log hold values outside any column."""
        folders = name.split("/")[:-1]
        partitions = [each.partition("=")[0] for each in folders if "=" in each]
        return "_delta_log" in folders or any(map(Masker(self.mask).matching, partitions))

    def search_for_values(self) -> None:
        """Refuses files that name a masked value where no stand-in can take its place."""
        files, self._unsearched = self._unsearched, {}
        reasons = self.vault.search_files(list(files.values()))
        self.refusals |= {name: why for name, why in zip(files, reasons, strict=True) if why}
        for name in self.refusals:
            self.files.pop(name, None)

    def link(self, name: str, target: Path) -> FileFacts:
        target.parent.mkdir(parents=True, exist_ok=True)
        if not target.exists():
            target.hardlink_to(self.files[name].path)
        return self.files[name].facts
