"""The terms that the gates share."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cellarena.report.board import Case
from cellarena.results.record import Record


class Pair(NamedTuple):
    """The same test, with the same seed, in the baseline and now."""

    old: Record
    new: Record


@dataclass(frozen=True)
class Change:
    what: str
    before: float
    after: float
    is_worse: bool
    detail: str
    cases: frozenset[Case] = frozenset()
    """Those on which a metric moved."""


def places(pairs: Sequence[Pair]) -> dict[str, list[int]]:
    """The pairs' indices by data set, or on a single one by grid point. A loss in one place must not hide in a mean."""
    several, found = len({pair.old.dataset for pair in pairs}) > 1, defaultdict(list)
    for index, (old, _) in enumerate(pairs):
        point = ", ".join(f"{name}={value}" for name, value in old.params.items())
        found[f"on {old.dataset}" if several else f"at {point}"].append(index)
    return dict(found) if len(found) > 1 else {}
