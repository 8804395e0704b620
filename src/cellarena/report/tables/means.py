"""Each method's mean of one metric along an axis, or of several metrics side by side."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from cellarena.report.board import Board, Values, mean
from cellarena.report.ranking import order
from cellarena.report.table import FEWER_CASES, Cell, Table, shown


def tables(
    board: Board, title: str, *, metrics: Sequence[str], by: str | None = None, published: str | None = None
) -> Iterator[Table]:
    """`by` is a parameter or a field of the record. `published` names the source of the values in brackets."""
    parts = {str(level): board.where({by: level}) for level in board.levels(by)} if by else {"": board}
    columns = {
        f"{level} {metric if len(metrics) > 1 or not by else ''}".strip(): (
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
    yield Table(title, ["method", *columns], rows, notes)
