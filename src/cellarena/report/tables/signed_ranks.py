"""Wilcoxon's paired signed-rank test between each two methods (Wang et al. 2022, Figure S2)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from cellarena.report.board import Board, paired
from cellarena.report.ranking import Contest
from cellarena.report.table import Cell, Table, triangle
from cellarena.report.uncertainty import unit_means


def tables(board: Board, title: str, *, metrics: Sequence[str]) -> Iterator[Table]:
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
        yield replace(triangle(f"{title}: {metric}", contest.rivals, partial(_test, contest)), notes=[note])


def _test(contest: Contest, row: str, column: str) -> Cell:
    from scipy.stats import wilcoxon

    leads = unit_means(paired(contest.values[column], contest.values[row]))
    if contest.untested or contest.are_copies(row, column):
        return f"{leads.mean():+z.3f}"
    p = wilcoxon(leads[leads != 0], method="exact").pvalue if leads.any() else 1
    return f"{leads.mean():+z.3f} ({p:.2g})"
