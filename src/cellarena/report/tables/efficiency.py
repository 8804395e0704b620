"""Mean time over mean accuracy."""

from collections.abc import Iterator

from cellarena.report.board import Board, mean
from cellarena.report.ranking import order
from cellarena.report.table import FEWER_CASES, Cell, Table


def tables(board: Board, title: str, *, metric: str) -> Iterator[Table]:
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
    yield Table(title, ["method", "seconds", metric, f"seconds per {metric}"], rows, notes)
