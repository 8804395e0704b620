"""The records that may be compared with each other: one experiment, and either real or simulated data.

A method's label on a board is `plugin`, `plugin(depth=2)` for a variant, or `plugin+bridge` with an extra input.
"""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from cellarena.plugins.tasks import KINDS
from cellarena.results.experiment import COSTS, Experiment
from cellarena.results.record import Record
from cellarena.results.store import Results

CaseKey = tuple[str, str, int]
Values = dict[CaseKey, float]

DOING_NOTHING = frozenset({"contaminated", "no_imputation"})
"""The controls that leave the data as they are."""


@dataclass(frozen=True, eq=False)
class Board:
    experiment: Experiment
    simulated: bool
    records: list[Record]
    side: str = ""
    """Such as "with a bridge", where the experiment ranks methods with and without an input apart."""

    @property
    def data(self) -> str:
        """What tells it from the experiment's other boards."""
        return f"{'simulated' if self.simulated else 'real'} data" + f", {self.side}" * bool(self.side)

    @property
    def title(self) -> str:
        return f"{self.experiment.name}, {'SIMULATED' if self.simulated else 'real'} data"

    def where(self, conditions: Mapping[str, Any] | None) -> "Board":
        wanted = (conditions or {}).items()
        records = [r for r in self.records if all(facet(r, name) == value for name, value in wanted)]
        return replace(self, records=records)

    def levels(self, name: str) -> list[Any]:
        """The values that a parameter, or a field of the records, takes."""
        return sorted({level for record in self.records if (level := facet(record, name)) is not None})

    def by_method(self) -> dict[str, list[Record]]:
        grouped = defaultdict(list)
        for record in sorted(self.records, key=lambda record: record.method):
            grouped[record.method].append(record)
        return dict(grouped)

    def measured(self, metric: str) -> dict[str, Values]:
        """Each method's values on the cases that it passed."""
        values: dict[str, Values] = defaultdict(dict)
        for record in self.records:
            if record.status == "passed" and metric in record.metrics:
                values[record.method][record.case] = record.metrics[metric]
        return dict(values)

    def values(self, metric: str) -> dict[str, Values]:
        """The measured values, and for each failure one that is worse than any other on its case."""
        values = self.measured(metric)
        if metric in COSTS and metric != self.experiment.ranking.metric:
            return values
        sign = self.experiment.sign(metric)
        worst: dict[CaseKey, float] = {}
        for own in values.values():
            for case, value in own.items():
                worst[case] = min(worst.get(case, 0.0), sign * value)
        # A method that passes without this metric, like one that gives only calls, is not ranked on it.
        exempt = {record.method for record in self.records if record.status == "passed"} - set(values)
        for record in self.records:
            if record.status == "failed" and record.method not in exempt and record.case in worst:
                values.setdefault(record.method, {})[record.case] = sign * math.nextafter(
                    worst[record.case], -math.inf
                )
        return values

    def failed(self, metric: str) -> set[str]:
        """The methods among whose `values` is a failure's, which would pass for a poor result."""
        values = self.values(metric)
        return {r.method for r in self.records if r.status == "failed" and r.case in values.get(r.method, ())}

    def covering(self, metric: str) -> set[str]:
        """The methods whose means compare: they have a value, or a failure, at every data set and grid point.

        A place that was given to under half of the methods, as by a later run with `--method`, is not the board's.
        """
        values, records = (
            self.values(metric),
            [r for r in self.records if r.role != "control"] or self.records,
        )
        given, half = defaultdict(set), len({record.method for record in records}) / 2
        for record in records:
            given[record.case[:2]].add(record.method)
        ran = {record.case for record in records if record.case in values.get(record.method, ())}
        places = {case[:2] for case in ran if len(given[case[:2]]) >= half} or {case[:2] for case in ran}
        lacking = {
            record.method
            for record in self.records
            if record.case in ran
            and record.case[:2] in places
            and record.case not in values.get(record.method, ())
        }
        return {method for method, own in values.items() if places <= {case[:2] for case in own}} - lacking


def boards(results: Results) -> Iterator[Board]:
    for experiment in sorted(results.experiments.values(), key=lambda experiment: experiment.name):
        for simulated in (True, False):
            records = [
                r for r in results.records if (r.experiment, r.simulated) == (experiment.name, simulated)
            ]
            if records:
                yield Board(experiment, simulated, records)


def boards_by_task(results: Results) -> dict[str, list[Board]]:
    """For each kind of method: its headlines first, and real data before simulated."""
    ordered = sorted(boards(results), key=lambda b: (not b.experiment.headline, b.simulated))
    return {kind: own for kind in KINDS if (own := [b for b in ordered if b.experiment.kind == kind])}


def facet(record: Record, name: str) -> Any:
    """A parameter of the case, or else a field of the record such as `dataset`."""
    return record.params[name] if name in record.params else getattr(record, name, None)


def mean(values: Values) -> float | None:
    """Each data set counts once, however many seeds it has."""
    by_dataset = defaultdict(list)
    for (dataset, _, _), value in values.items():
        by_dataset[dataset].append(value)
    return fmean(map(fmean, by_dataset.values())) if values else None


def paired(first: Values, second: Values) -> Values:
    """The differences on the cases that both ran."""
    return {case: value - second[case] for case, value in first.items() if case in second}


def on_cases(values: Values, cases: Container[CaseKey]) -> Values:
    return {case: value for case, value in values.items() if case in cases}


def variant_labels(
    board: Board, method: str, along: str, across: str | None, fixed: Mapping[str, Any]
) -> dict[tuple[Any, Any], str]:
    """By their values, the variants that differ from the defaults only in `along`, `across` and `fixed`."""
    return {
        (record.variant[along], record.variant.get(across or "", "")): record.method
        for record in board.records
        if record.plugin == method
        and along in record.variant
        and record.changed <= {along, across, *fixed}
        and all(record.variant[name] == value for name, value in fixed.items())
    }


def split_by_input(board: Board) -> Iterator[Board]:
    """The boards to rank: one, unless the experiment's ranking names an input `apart`."""
    experiment = board.experiment
    if (part := experiment.ranking.apart) is None:
        yield board
        return
    for offered, word in ((False, "without"), (True, "with")):
        side = board.where({part: offered})
        if any(record.role != "control" for record in side.records):
            title = f"{experiment.title}, {word} a {part}"
            yield replace(side, experiment=replace(experiment, title=title), side=f"{word} a {part}")


def joined_inputs(board: Board) -> Board:
    """Both sides on the same cases, for tables. A method that runs on both appears twice, and a control once."""
    if (part := board.experiment.ranking.apart) is None:
        return board
    on_both = {
        record.method for record in board.records if not record.params[part] and record.role != "control"
    }
    merged: dict[object, Record] = {}
    for record in sorted(board.records, key=lambda record: record.params[part]):
        params = dict(record.params)
        suffix = f"+{part}" if params.pop(part) and record.method in on_both else ""
        renamed = replace(record, method=record.method + suffix, params=params)
        merged.setdefault((renamed.method, renamed.case), renamed)
    return replace(board, records=list(merged.values()))


def without_grids(board: Board) -> Board:
    """Without the variants that have figures of their own."""
    apart = {figure.get("method") for figure in board.experiment.figures}
    return replace(
        board, records=[r for r in board.records if not (is_variant(r.method) and r.plugin in apart)]
    )


def without_values(label: str) -> str:
    return label.partition("(")[0]


def is_variant(label: str) -> bool:
    return "(" in label


def has_extra_input(label: str) -> bool:
    return bool(extra_inputs([label]))


def extra_inputs(labels: Iterable[str]) -> list[str]:
    return sorted({label.rpartition(")")[2].partition("+")[2] for label in labels} - {""})


def plugin_of(label: str) -> str:
    return without_values(label).partition("+")[0]
