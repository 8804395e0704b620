"""Judge an experiment's sanity bounds. They hold means, so they wait until every case has run."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from cellarena.report.board import Board, Values, facet, mean, paired
from cellarena.results.experiment import Bound
from cellarena.results.record import Record


@dataclass(frozen=True)
class Verdict:
    bound: Bound
    method: str
    value: float
    place: str = ""
    """For a bound with `each`, where the worst value lies."""

    @property
    def holds(self) -> bool:
        return self.bound.at_least <= self.value <= self.bound.at_most

    def __str__(self) -> str:
        bound = self.bound
        subject = f"{self.method}'s mean {bound.metric}" + (f" minus {bound.over}'s" if bound.over else "")
        return f"{bound.claim}: {subject}{self.place} is {self.value:.4g}; the bound is {bound.at_least:g} to {bound.at_most:g}"


def verdicts(board: Board) -> Iterator[Verdict]:
    """One per bound and method that ran on enough data. Failed cases have failed their own tests already."""
    cited = sorted({record.method for record in board.records if record.citation and record.role == "method"})
    fit_to_judge = [record for record in board.records if record.dataset not in board.experiment.leave_out]
    board = replace(board, records=fit_to_judge)
    for bound in board.experiment.bounds:
        measured = board.where(bound.where).measured(bound.metric)
        for method in cited if bound.method == "cited" else [bound.method]:
            if method in bound.exempt:
                continue
            values = measured.get(method, {})
            if bound.over:
                values = paired(values, measured.get(bound.over, {}))
            if values and len({dataset for dataset, _, _ in values}) >= bound.min_datasets:
                yield _worst(board, bound, method, values)


def _worst(board: Board, bound: Bound, method: str, values: Values) -> Verdict:
    parts: dict[str, Values] = defaultdict(dict)
    for record in board.records:
        if record.case in values:
            parts[_place(record, bound.each)][record.case] = values[record.case]
    found = [Verdict(bound, method, mean(own) or 0, place) for place, own in sorted(parts.items())]
    return min(found, key=lambda own: min(own.value - bound.at_least, bound.at_most - own.value))


def _place(record: Record, each: str | None) -> str:
    if each == "case":
        params = "".join(f", {name} {value}" for name, value in record.params.items())
        return f" on {record.dataset}{params}, seed {record.seed}"
    return f" at {each} {facet(record, each)}" if each else ""
