"""The ranking table of one board, and the usability of its methods."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from cellarena.base.text import counted
from cellarena.report.board import Board, CaseKey, Values, mean, on_cases
from cellarena.report.ranking import Contest
from cellarena.report.table import FEWER_CASES, Cell, Table, directions, shown, spoken
from cellarena.results.record import Record

_MARKS = {
    "r": "our re-implementation, not the original code",
    "d": "includes data sets that were used in the method's design",
    "c": "timing taken from the cache",
    "s": "time is an equal share of a batch of runs",
}


def leaderboard(board: Board, *, most_beside: int | None = None) -> Table:
    ranking, records, contest = board.experiment.ranking, board.by_method(), Contest(board)
    measured = [
        (metric, values)
        for metric, values in ((metric, contest.board.values(metric)) for metric in ranking.beside)
        if any(on_cases(own, contest.cases) for own in values.values())
    ]
    beside = dict(measured[:most_beside])
    table = contest.standings()
    rows: list[list[Cell]] = []
    for standing in table:
        own = records[standing.method]
        statuses = Counter(record.status for record in own)
        bounds = standing.interval
        rows.append([
            standing.place,
            standing.method + ("" if own[0].role == "method" else f" ({own[0].role})"),
            standing.mean if standing.is_complete else None,
            bounds and f"{shown(bounds[0])} to {shown(bounds[1])}",
            *(_mean_on(values.get(standing.method, {}), contest.cases) for values in beside.values()),
            f"{statuses['passed']}/{len(own)}" + (f", {statuses['failed']} failed" if statuses["failed"] else ""),
            " ".join(_marks(own)),
        ])  # fmt: skip
    used = {mark for own in records.values() for mark in _marks(own)}
    notes = [
        " ".join(directions(board.experiment, [ranking.metric, *beside])),
        basis(contest),
        *without_coverage(contest),
    ]
    notes += ["=: tied, as the lead is inside the noise"] * any(standing.is_tied for standing in table)
    notes += [FEWER_CASES] * any(str(cell).endswith("*") for row in rows for cell in row[4:])
    notes += [f"{mark}: {meaning}" for mark, meaning in _MARKS.items() if mark in used]
    return Table(
        f"{board.title}: {board.experiment.title}",
        ["rank", "method", spoken(ranking.metric), "95% interval", *map(spoken, beside), "ran", ""],
        rows,
        [*filter(None, notes), *problems(board, "failed"), *problems(board, "skipped")],
    )


def scope(board: Board) -> str:
    datasets, seeds = board.levels("dataset"), counted(len(board.levels("seed")), "seed")
    sets = counted(len(datasets), "simulated data set" if board.simulated else "real data set")
    return f"From {sets}{f' ({datasets[0]})' * (len(datasets) == 1)} and {seeds}."


def basis(contest: Contest) -> str:
    """What the ranks rest on."""
    ratios = (
        f" The mean of {spoken(contest.metric)} is geometric, so methods are compared by ratios."
        * contest.is_cost
    )
    if contest.untested:
        return f"Not tested, so there are no ranks: {contest.untested}.{ratios}"
    reach = ", so they hold for that set alone" * (len(contest.datasets) == 1)
    return f"Ranks and intervals rest on {contest.units}{reach}.{ratios}"


def without_coverage(contest: Contest) -> Iterator[str]:
    """A mean over other cases stands only beside the leader's on those very cases."""
    for method in contest.lacking:
        if not (own := contest.values.get(method)):
            continue
        text = f"{method} has no rank, as it has only {len(own)} of the board's cases. "
        text += f"Its mean on them is {shown(contest.mean(own))}"
        for leader in contest.rivals[:1]:
            text += f", and that of {leader} is {shown(contest.mean(on_cases(contest.values[leader], own)))}"
        yield f"{text}."


def _mean_on(values: Values, cases: set[CaseKey]) -> Cell:
    own = on_cases(values, cases)
    return f"{shown(mean(own))}*" if 0 < len(own) < len(cases) else mean(own)


def _marks(records: list[Record]) -> list[str]:
    applies = {
        "r": records[0].reimplementation,
        "d": any(record.designed_on_dataset for record in records),
        "c": any(record.cached for record in records),
        "s": any(record.shared_by > 1 for record in records),
    }
    return [mark for mark, on in applies.items() if on]


def problems(board: Board, status: str) -> Iterator[str]:
    for method, records in board.by_method().items():
        if troubled := [record for record in records if record.status == status]:
            rest = " (counted as worst there)" * (status == "failed" and len(troubled) < len(records))
            reason = (troubled[0].reason or "").partition("\n")[0]
            yield f"{method} {status} {len(troubled)} of {len(records)} cases{rest}: {reason}"


def usability(records: Sequence[Record]) -> Iterator[Table]:
    """For the methods whose determinism was tested."""
    by_method = defaultdict(list)
    for record in records:
        by_method[record.method].append(record)
    rows: list[list[Cell]] = []
    for method, own in sorted(by_method.items()):
        repeats = [record.metrics["deterministic"] for record in own if "deterministic" in record.metrics]
        if repeats and own[0].role != "control":
            finished = sum(record.status == "passed" for record in own) / len(own)
            rows.append(
                [
                    method,
                    len(own),
                    finished,
                    "yes" if all(repeats) else "no",
                    ", ".join(own[0].requires) or None,
                ]
            )
    if rows:
        yield Table(
            "Usability",
            ["method", "runs", "share finished", "same seed, same answer", "extra packages"],
            rows,
        )
