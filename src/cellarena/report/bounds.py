"""Judge an experiment's sanity bounds. They hold means, so they wait until every case has run."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

from cellarena.base.errors import InputError
from cellarena.base.text import counted
from cellarena.report.board import Board, Values, facet, mean, paired
from cellarena.results.experiment import Bound, Experiment
from cellarena.results.record import Record, Status


@dataclass(frozen=True)
class Verdict:
    bound: Bound
    method: str
    status: Status
    """It is skipped where this run cannot judge it."""
    reason: str

    def __str__(self) -> str:
        return f"{self.bound.claim}: {self.reason}"


def check_names(experiment: Experiment, methods: Collection[str]) -> None:
    """A misspelt name would keep a bound from ever being judged. `methods` are all that can take part."""
    points = [point for profile in experiment.profiles.values() for point in profile.points()]
    parameters = {name for point in points for name in point}
    facets = {*parameters, *(field.name for field in fields(Record))}
    for bound in experiment.bounds:
        others = [name for name in (bound.over, *bound.exempt) if name]
        names: list[tuple[str, list[Any], Collection[Any]]] = [
            ("method", [bound.method], {*methods, "cited"}),
            ("method", others, methods),
            ("parameter", [*bound.where, *[bound.each] * (bound.each not in (None, "case"))], facets),
            *(
                (name, [value], [point[name] for point in points if name in point])
                for name, value in bound.where.items()
                if name in parameters
            ),
        ]
        for what, named, known in names:
            if unknown := [name for name in named if name not in known]:
                choices = sorted({*parameters, "dataset"} if known is facets else set(map(str, known)))
                raise InputError(
                    f"{experiment.name}: the bound {bound.claim!r} names the unknown {what} {unknown[0]!r}; "
                    f"choose from {', '.join(choices)}"
                )


def verdicts(board: Board) -> Iterator[Verdict]:
    """At least one for each bound. Failed cases have failed their own tests already."""
    cited = sorted({record.method for record in board.records if record.citation and record.role == "method"})
    for bound in board.experiment.bounds:
        if recorded := _metrics_instead(board.where(bound.where), bound):
            reason = f"no run recorded the metric {bound.metric!r}; choose from {', '.join(recorded)}"
            yield Verdict(bound, bound.method, "failed", reason)
        elif bound.method == "cited" and not cited:
            yield Verdict(bound, bound.method, "skipped", "no method with a citation ran")
        else:
            yield from (
                _judged(board, bound, own) for own in (cited if bound.method == "cited" else [bound.method])
            )


def unjudged(board: Board) -> Iterator[str]:
    return (
        f"Sanity bound not judged. {verdict}" for verdict in verdicts(board) if verdict.status == "skipped"
    )


def broken(board: Board) -> Iterator[str]:
    return (f"Sanity bound broken. {verdict}" for verdict in verdicts(board) if verdict.status == "failed")


def _metrics_instead(board: Board, bound: Bound) -> list[str]:
    """Those recorded, if the bound's is misspelt. Only a run shows which metrics a benchmark module has."""
    passed = [record for record in board.records if record.status == "passed"]
    recorded = {metric for record in passed for metric in record.metrics}
    could_have_it = any(record.method == bound.method or record.role != "control" for record in passed)
    return sorted(recorded) * (
        could_have_it and bound.metric not in recorded | board.experiment.named_metrics
    )


def _judged(board: Board, bound: Bound, method: str) -> Verdict:
    def skipped(reason: str) -> Verdict:
        return Verdict(bound, method, "skipped", reason)

    if method in bound.exempt:
        return skipped(f"{method} is exempt")
    part = board.where(bound.where)
    if not part.records:
        return skipped(f"no case has {', '.join(f'{name} {value}' for name, value in bound.where.items())}")
    leave_out = board.experiment.leave_out
    if not (part := replace(part, records=[r for r in part.records if r.dataset not in leave_out])).records:
        return skipped(f"bounds leave out {', '.join(leave_out)}")
    measured = part.measured(bound.metric)
    for name in filter(None, (method, bound.over)):
        if name not in measured:
            return skipped(_why_absent(part, name, bound.metric))
    values = paired(measured[method], measured[bound.over]) if bound.over else measured[method]
    if (datasets := len({dataset for dataset, _, _ in values})) < max(bound.min_datasets, 1):
        return skipped(f"it needs {counted(bound.min_datasets, 'data set')}, and has {datasets} for {method}")
    subject = f"{method}'s mean {bound.metric}" + (f" minus {bound.over}'s" if bound.over else "")
    if bound.relative and bound.over:
        theirs = measured[bound.over]
        if not all(theirs[case] for case in values):
            return skipped(f"it takes a share of {bound.over}'s {bound.metric}, which is 0")
        values = {case: lead / abs(theirs[case]) for case, lead in values.items()}
        subject += ", as a share of the latter,"
    place, value = _worst(part, bound, values)
    limits = {"at least": bound.at_least, "at most": bound.at_most}
    wanted = " and ".join(f"{words} {limit:g}" for words, limit in limits.items() if math.isfinite(limit))
    reason = f"{subject}{place} is {value:.4g}, and must be {wanted}"
    return Verdict(bound, method, "passed" if bound.at_least <= value <= bound.at_most else "failed", reason)


def _why_absent(board: Board, method: str, metric: str) -> str:
    if not (records := board.by_method().get(method)):
        return f"{method} did not run"
    if any(record.status == "passed" for record in records):
        return f"{method} has no {metric}"
    return f"{method} {records[0].status}: " + (records[0].reason or "").partition("\n")[0]


def _worst(board: Board, bound: Bound, values: Values) -> tuple[str, float]:
    """The place that lies nearest to a limit, or furthest beyond it, and the mean there."""
    parts: dict[str, Values] = defaultdict(dict)
    for record in board.records:
        if record.case in values:
            parts[_place(record, bound.each)][record.case] = values[record.case]
    means = [(place, mean(own) or 0) for place, own in sorted(parts.items())]
    return min(means, key=lambda own: min(own[1] - bound.at_least, bound.at_most - own[1]))


def _place(record: Record, each: str | None) -> str:
    if each == "case":
        params = "".join(f", {name} {value}" for name, value in record.params.items())
        return f" on {record.dataset}{params}, seed {record.seed}"
    return f" at {each} {facet(record, each)}" if each else ""
