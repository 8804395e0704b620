"""The kinds of table that an experiment can declare: each is a function of the board, a title and its own options."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from cellarena.base.arrays import Floats, Ints
from cellarena.doublets.thresholds import call_top
from cellarena.numerics.confusion import confusion, jaccard
from cellarena.report.board import Board, CaseKey, Values, facet, mean, paired, variant_labels
from cellarena.report.ranking import Contest, order, unit_means
from cellarena.report.table import FEWER_CASES, Cell, Table, shown, spoken, triangle
from cellarena.results.record import Record

_CUT_METRICS = ("precision", "recall", "tnr")

_ALIKE_NOTE = "1 means that the two agree wholly. It does not say that either is right."
_WINS_NOTE = (
    "Counts of a better mean, however slightly, among the data sets that the method ran. They are no test."
)


def agreement(board: Board, title: str) -> Iterator[Table]:
    """The share of cells to which each two annotators give the same label (Wang et al. 2022, Figure S3)."""
    labels: dict[str, dict[CaseKey, Ints]] = defaultdict(dict)
    for record in board.records:
        if "labels" in record.details and record.role != "control":
            labels[record.method][record.case] = np.array(record.details["labels"])

    def share_alike(first: str, second: str) -> float | None:
        ours, theirs = labels[first], labels[second]
        return mean({case: float(np.mean(ours[case] == theirs[case])) for case in ours.keys() & theirs})

    yield replace(triangle(title, [m for m in order(board) if m in labels], share_alike), notes=[_ALIKE_NOTE])


def efficiency(board: Board, title: str, *, metric: str) -> Iterator[Table]:
    """Mean time over mean accuracy."""
    times, scores = board.values("seconds"), board.values(metric)
    rows: list[list[Cell]] = []
    covering = board.covering("seconds") & board.covering(metric)
    for method in order(board):
        seconds, score = mean(times.get(method, {})), mean(scores.get(method, {}))
        if seconds is not None:
            rows.append(
                [
                    method + "*" * (method not in covering),
                    seconds,
                    score,
                    seconds / score if score and score > 0 else None,
                ]
            )
    notes = [FEWER_CASES] * bool(times.keys() - covering)
    yield Table(
        title,
        ["method", spoken("seconds"), spoken(metric), f"seconds per unit of {spoken(metric)}"],
        rows,
        notes,
    )


def growth(board: Board, title: str, *, metrics: Sequence[str], by: str) -> Iterator[Table]:
    """The exponent with which costs grow along an axis: 1 is linear, 2 quadratic."""
    rows: list[list[Cell]] = []
    for method in order(board):
        if passed := [record for record in board.by_method()[method] if record.status == "passed"]:
            rows.append(
                [method, max(facet(r, by) for r in passed), *(_exponent(passed, m, by) for m in metrics)]
            )
    header = ["method", f"most {by} finished", *(f"exponent of {spoken(metric)}" for metric in metrics)]
    yield Table(
        title,
        header,
        rows,
        [
            "An exponent of 1 means that twice the input costs twice as much, and 2 four times. A fixed cost lowers it."
        ],
    )


def _exponent(records: list[Record], metric: str, by: str) -> float | None:
    points = [(facet(r, by), r.metrics[metric]) for r in records if r.metrics.get(metric, 0) > 0]
    if len({size for size, _ in points}) < 2:
        return None
    sizes, costs = np.log(points).T
    return float(np.polyfit(sizes, costs, 1)[0])


def matched_calls(board: Board, title: str) -> Iterator[Table]:
    """Compare a detector that gives only calls, by cutting every other at the same number of calls."""
    for caller, records in board.by_method().items():
        cuts = {r.case: r.details for r in records if "calls" in r.details and "scores" not in r.details}
        if not cuts:
            continue
        cases = sorted(cuts)
        found: dict[str, dict[str, Values]] = defaultdict(lambda: defaultdict(dict))
        for record in board.records:
            if record.case in cuts:
                for metric, value in _at_cut(record, caller, cuts[record.case]["calls"]).items():
                    found[metric][record.method][record.case] = value
        for metric in _CUT_METRICS:
            rows: list[list[Cell]] = [
                [method, *(values.get(case) for case in cases), mean(values)]
                for method in order(board)
                if (values := found[metric].get(method))
            ]
            yield Table(
                f"{title}: {spoken(metric)} at {caller}'s number",
                ["method", *(c[0] for c in cases), "mean"],
                rows,
                ["Higher is better."],
            )
        counts: list[list[Cell]] = [
            [case[0], cuts[case]["calls"], len(cuts[case]["doublets"])] for case in cases
        ]
        yield Table(f"{title}: {caller}'s calls", ["data set", "called", "labelled"], counts)


def _at_cut(record: Record, caller: str, count: int) -> dict[str, float]:
    if record.status == "failed":
        return dict.fromkeys(_CUT_METRICS, 0.0)
    if record.method == caller:
        return record.metrics
    if "scores" not in record.details:
        return {}
    scores = np.array(record.details["scores"])
    return confusion(call_top(scores, count), np.isin(np.arange(len(scores)), record.details["doublets"]))


def means(
    board: Board, title: str, *, metrics: Sequence[str], by: str | None = None, published: str | None = None
) -> Iterator[Table]:
    """Each method's mean of one metric along an axis, or of several metrics side by side.

    `by` is a parameter or a field of the record. `published` names the source of the values in brackets.
    """
    parts = {str(level): board.where({by: level}) for level in board.levels(by)} if by else {"": board}
    columns = {
        f"{level} {spoken(metric) if len(metrics) > 1 or not by else ''}".strip(): (
            metric,
            part.values(metric),
            part.covering(metric),
        )
        for level, part in parts.items()
        for metric in metrics
    }
    columns = {name: column for name, column in columns.items() if column[1]}

    def cell(method: str, metric: str, found: dict[str, Values], covering: set[str]) -> Cell:
        values = found.get(method, {})
        if values and method not in covering:
            return f"{shown(mean(values))}*"
        datasets = {dataset for dataset, _, _ in values}
        theirs = [board.experiment.published_value(metric, dataset, method) for dataset in datasets]
        if not published or board.simulated or not theirs or None in theirs:
            return mean(values)
        return f"{shown(mean(values))} ({fmean(value for value in theirs if value is not None):.3f})"

    rows = [
        [method, *(cell(method, *column) for column in columns.values())]
        for method in order(board)
        if any(method in values for _, values, _ in columns.values())
    ]
    endings = {str(entry)[-1] for row in rows for entry in row[1:]}
    notes = [f"In brackets: {published}"] * (")" in endings) + [FEWER_CASES] * ("*" in endings)
    notes += [f"Each column is one value of “{spoken(by)}”."] * (by not in (None, "dataset"))
    yield Table(title, ["method", *columns], rows, notes)


def signed_ranks(board: Board, title: str, *, metrics: Sequence[str]) -> Iterator[Table]:
    """Wilcoxon's paired signed-rank test between each two methods (Wang et al. 2022, Figure S2)."""
    for metric in metrics:
        contest = Contest(board, metric)
        note = "The column's mean lead over the row, among the methods that have every case. "
        if contest.untested:
            note += f"Not tested: {contest.untested}."
        else:
            note += (
                f"In brackets is the two-sided p from {contest.units}, not adjusted for the number of pairs."
            )
            note += " With under six, it cannot fall below 0.05." * (
                (contest.seeds if len(contest.datasets) == 1 else len(contest.datasets)) < 6
            )
        yield replace(
            triangle(f"{title}: {spoken(metric)}", contest.rivals, partial(_test, contest)), notes=[note]
        )


def _test(contest: Contest, row: str, column: str) -> Cell:
    from scipy.stats import wilcoxon

    leads = unit_means(paired(contest.values[column], contest.values[row]))
    if contest.untested or contest.are_copies(row, column):
        return f"{leads.mean():+z.3f}"
    p = wilcoxon(leads[leads != 0], method="exact").pvalue if leads.any() else 1
    return f"{leads.mean():+z.3f} ({p:.2g})"


def similarity(board: Board, title: str) -> Iterator[Table]:
    """How alike each two detectors are, from the scores kept in their records."""
    scores: dict[str, dict[CaseKey, Floats]] = {}
    called: dict[str, dict[CaseKey, np.ndarray]] = {}
    for record in board.records:
        if "scores" in record.details and record.role == "method":
            values = scores.setdefault(record.method, {})[record.case] = np.array(record.details["scores"])
            top = call_top(values, len(record.details["doublets"]))
            called.setdefault(record.method, {})[record.case] = np.flatnonzero(top)
    methods = [method for method in order(board) if method in scores]
    measures = {
        "Pearson correlation of scores": (_pearson, scores),
        "Jaccard index with as many calls as labelled doublets": (jaccard, called),
    }
    for name, (measure, inputs) in measures.items() if len(methods) > 1 else ():
        table = triangle(f"{title}: {name}", methods, partial(_on_shared_cases, measure, inputs))
        yield replace(table, notes=[_ALIKE_NOTE])


def _on_shared_cases(
    measure: Callable[..., float], inputs: dict[str, dict[CaseKey, np.ndarray]], first: str, second: str
) -> float | None:
    found = [
        measure(own, inputs[second][case]) for case, own in inputs[first].items() if case in inputs[second]
    ]
    return fmean(found) if found else None


def _pearson(first: Floats, second: Floats) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else 0.0


def spread(board: Board, title: str, *, metric: str) -> Iterator[Table]:
    """How much a metric varies between the runs on each data set."""
    datasets, values = sorted({record.dataset for record in board.records}), board.values(metric)

    def summary(method: str, dataset: str) -> list[Cell]:
        runs = [value for case, value in values[method].items() if case[0] == dataset]
        return (
            [float(np.quantile(runs, 0.25)), float(np.std(runs, ddof=1))] if len(runs) > 1 else [None, None]
        )

    header = ["method", *(name for dataset in datasets for name in (f"{dataset} lower quartile", "SD"))]
    methods = [method for method in order(board) if method in values]
    rows = [[m, *(cell for dataset in datasets for cell in summary(m, dataset))] for m in methods]
    note = "A quarter of the runs lie below the lower quartile. SD is their standard deviation: lower is steadier."
    yield Table(title, header, rows, [note])


def tuning(board: Board, title: str) -> Iterator[Table]:
    """The values that a search chose, and the score of each point of its grid where it was searched."""

    def named(params: Mapping[str, Any]) -> str:
        return ", ".join(f"{name}={value}" for name, value in params.items()) or "defaults"

    chosen: list[list[Cell]] = []
    scores: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    for record in sorted(board.records, key=lambda record: (record.method, record.case)):
        if len(grid := record.details.get("grid", ())) > 1:
            searched = record.details["tuned_on"]
            chosen.append([record.method, searched, record.seed, named(record.details["chosen"])])
            for params, score in grid:
                scores[record.method, searched, named(params)].append(score)
    yield Table(f"{title} that were chosen", ["method", "tuned on", "seed", "chosen values"], chosen)
    yield Table(
        f"{title} that were tried",
        ["method", "tuned on", "values", board.experiment.ranking.metric],
        [[*point, fmean(own)] for point, own in scores.items()],
        ["Means over the seeds, on the data set that the search saw. The ranking is on another."],
    )


def variants(
    board: Board,
    title: str,
    *,
    method: str,
    metrics: Sequence[str],
    along: str,
    across: str | None = None,
    fixed: Mapping[str, Any] | None = None,
    beside: Sequence[str] = (),
) -> Iterator[Table]:
    """One plugin's variants along one or two of its parameters, with the methods that they should beat."""
    labels = variant_labels(board, method, along, across, fixed or {})
    if len(labels) < 2:
        return
    levels, others = (sorted({key[axis] for key in labels}) for axis in (0, 1))
    values = {metric: board.values(metric) for metric in metrics}
    columns = [(metric, other) for metric in metrics for other in others]
    rows: list[list[Cell]] = [
        [
            str(level),
            *(mean(values[metric].get(labels.get((level, other), ""), {})) for metric, other in columns),
        ]
        for level in levels
    ]
    notes = [
        f"{name}: "
        + ", ".join(f"{spoken(metric)} {shown(mean(values[metric].get(name, {})))}" for metric in metrics)
        for name in beside
        if name in values[metrics[0]]
    ]
    header = [spoken(metric) + f", {across} {other}" * bool(across) for metric, other in columns]
    yield Table(title, [f"{method}'s {spoken(along)}", *header], rows, notes)


def wins(board: Board, title: str, *, metrics: Sequence[str]) -> Iterator[Table]:
    """On how many data sets each method beats every baseline, and on how many it is the best."""
    roles = {record.method: record.role for record in board.records}
    parts = [board.where({"dataset": name}) for name in {record.dataset for record in board.records}]
    header = ["method"]
    rows: dict[str, list[Cell]] = {method: [] for method in order(board) if roles[method] == "method"}
    for metric in metrics:
        sign = board.experiment.sign(metric)
        contests = [Contest(part, metric) for part in parts]
        found_means = [{m: sign * (own.mean(own.values[m]) or 0) for m in own.rivals} for own in contests]
        header += [f"{spoken(metric)} above baselines", f"{spoken(metric)} best"]
        for method, row in rows.items():
            for rivals in (("baseline",), ("baseline", "method")):
                leads = [
                    found[method] - max(others)
                    for found in found_means
                    if method in found
                    and (others := [v for m, v in found.items() if m != method and roles[m] in rivals])
                ]
                row.append(f"{sum(lead > 0 for lead in leads)} of {len(leads)}" if leads else None)
    yield Table(title, header, [[method, *row] for method, row in rows.items() if any(row)], [_WINS_NOTE])
