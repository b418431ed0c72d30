"""Settings of `auto`: which members it has, and what it passes on to them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import PositiveInt, field_validator

from dgl_gsl.errors import describe_unknown
from dgl_gsl.pipeline.models.base import Inputs, Settings, Size
from dgl_gsl.pipeline.models.difformer import DifformerSettings
from dgl_gsl.pipeline.models.direct import LabelpropSettings, TreesSettings
from dgl_gsl.pipeline.models.vgcn import VgcnSettings

if TYPE_CHECKING:
    from dgl_gsl.repair import FittedPrior
    from dgl_gsl.training import Problem

# In the order of training: VGCN always ends, for its audit, and the cheap ones then set the bar.
MEMBERS: dict[str, type[Settings]] = {
    "vgcn": VgcnSettings,
    "labelprop": LabelpropSettings,
    "trees": TreesSettings,
    "difformer": DifformerSettings,
}
_MOST_FOR_TREES = 5_000_000  # nodes × outputs, since each output has its own trees
_MOST_FOR_DIFFORMER = 10_000_000  # nodes + pairs


class AutoSettings(Settings):
    """The default: VGCN, DIFFormer, trees and label propagation, weighted on validation.

    It passes its settings to each member. To change or tune any other, run that model alone.
    """

    epochs: PositiveInt | None = None
    """The most epochs or rounds of each member."""
    members: str | None = None
    """Some of `vgcn,labelprop,trees,difformer`; without `vgcn` there is no audit."""

    @field_validator("members")
    @classmethod
    def _in_order(cls, members: str | None) -> str | None:
        if members is None:
            return None
        names = [name.strip() for name in members.split(",")]
        for name in names:
            if name not in MEMBERS:
                raise ValueError(describe_unknown("member", name, MEMBERS).rstrip("."))
        return ",".join(name for name in MEMBERS if name in names)

    def member(self, name: str) -> Settings:
        return MEMBERS[name](**self.model_dump(exclude={"members"}, exclude_none=True))

    def inputs(self) -> Inputs:
        """The members share them, so they are a network's if any member is one."""
        has_network = any(MEMBERS[name].uses_the_device for name in self._possible_members())
        return super().inputs()._replace(for_a_network=has_network)

    def prior_for(self, problem: Problem, seed: int) -> FittedPrior | None:
        """All members get the repair, or validation could prefer one that an attack misleads."""
        if problem.molecules is not None:
            return None
        priors = (self.member(name).prior_for(problem, seed) for name in self._possible_members())
        return next(filter(None, priors), None)

    def _possible_members(self) -> list[str]:
        return list(MEMBERS) if self.members is None else self.members.split(",")

    def members_for(self, size: Size, can_validate: bool = True) -> dict[str, Settings]:
        """By the data's size, and never by the machine's."""
        if self.members is not None:
            names = self.members.split(",")
        elif size.many_graphs:
            names = ["difformer"]
        elif not can_validate:  # nothing could tell a member that a bad graph has misled
            names = ["vgcn"]
        else:
            suits = {
                "labelprop": size.pairs > 0,
                "trees": size.nodes * size.classes <= _MOST_FOR_TREES,
                "difformer": size.nodes + size.pairs <= _MOST_FOR_DIFFORMER,
            }
            names = [name for name in MEMBERS if suits.get(name, True)]
        return {name: self.member(name) for name in names}

    def check_size(self, size: Size) -> None:
        for member in self.members_for(size).values():
            member.sized(size).check_size(size)

    def training_bytes(self, size: Size) -> float:
        return max(x.sized(size).training_bytes(size) for x in self.members_for(size).values())

    def repaired_pairs(self, prior: FittedPrior | None) -> None:
        """Each member takes the prior in its own way."""
