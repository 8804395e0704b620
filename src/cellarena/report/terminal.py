"""The report as text. It ends with one screen: the headline rankings, the failures and the broken bounds."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from cellarena.base.text import counted, terminal_text
from cellarena.report.advice import Advice, opening
from cellarena.report.board import Board, boards_by_task, split_by_input
from cellarena.report.bounds import broken, unjudged
from cellarena.report.declared import declared_tables
from cellarena.report.leaderboard import leaderboard, usability
from cellarena.report.ranking import Standing
from cellarena.report.table import quantity, render_table, sentence, shown
from cellarena.results.record import Record
from cellarena.results.store import Results

_WIDTH = 110
_MOST_WHOLE_RANKINGS = 2
"""More do not fit a screen as tables."""
_MOST_PROBLEMS = 6
_STAND_IN_NOTE = (
    "These data are simulated. For real sets run `cellarena data fetch starter`, "
    "or name a folder with --data."
)


def render(results: Results, *, colour: bool = False, all_tables: bool = False, keyword: str = "") -> str:
    """An experiment is shown in full on request, or if `keyword`, which is pytest's -k, names it."""
    named, tasks = named_experiments(results, keyword), list(boards_by_task(results).values())
    every = [board for task in tasks for board in task]
    in_full = [board for board in every if all_tables or board.experiment.name in named]
    first = [(board, task) for task in tasks for board in opening(task) if board not in in_full]
    sides = [Advice(side, task) for board, task in first for side in split_by_input(board)]

    parts = [
        render_table(table, colour=colour) for table in usability(results.records) if all_tables or named
    ]
    for board in sorted(in_full, key=lambda board: board.experiment.headline):
        parts += [render_table(table, colour=colour) for table in declared_tables(board)]
        parts += _whole_ranking(board, colour)
    if len(sides) <= _MOST_WHOLE_RANKINGS:
        parts += [part for board, _ in first for part in _whole_ranking(board, colour)]
        parts += [_lines(own.warning for own in sides)]
        told = [*in_full, *(board for board, _ in first)]
    else:
        parts += [*(_short_ranking(own, colour) for own in sides), _lines(_key(sides))]
        told = in_full
    untold = [board for board in every if board not in told]
    parts.append(_lines(_problems(untold, are_all=not told)))
    closing = [_STAND_IN_NOTE] * any(board.simulated and board.experiment.headline for board in every)
    if untold:
        closing.append(
            f"There are {counted(len(results.experiments), 'experiment')} in all. For more, run `cellarena report` "
            "with --html FILE, -k EXPERIMENT or --tables."
        )
    parts.append("".join(f"{terminal_text(line)}\n" for line in (*closing, *results.notes)))
    return "\n".join(filter(None, parts)).rstrip() + "\n"


def named_experiments(results: Results, keyword: str) -> set[str]:
    return {
        word.removeprefix("test_") for word in re.findall(r"[\w-]+", keyword)
    } & results.experiments.keys()


def _whole_ranking(board: Board, colour: bool) -> Iterator[str]:
    yield from (render_table(leaderboard(side), colour=colour) for side in split_by_input(board))
    yield "".join(f"{terminal_text(line)}\n" for line in (*unjudged(board), *broken(board)))


def _short_ranking(advice: Advice, colour: bool) -> str:
    board, contest = advice.board, advice.contest
    title = f"{sentence(board.experiment.title)} ({board.title})"
    basis = f"{quantity(board.experiment, contest.metric)}; {contest.units}" + "; not tested" * bool(
        contest.untested
    )
    table = [own for own in contest.standings() if own.method in contest.rivals]
    lines = _in_columns(table, passing={own.method for own in advice.rivals})
    lines += [f"  No rank, for lack of results: {', '.join(contest.lacking)}"] * bool(contest.lacking)
    heading = terminal_text(title).replace("\n", " ")
    return (
        (f"\x1b[1m{heading}\x1b[0m\n" if colour else f"{heading}\n")
        + "".join(f"{terminal_text(line)}\n" for line in (f"  {basis}", *lines))
        + _lines([advice.warning], indent="  ")
    )


def _in_columns(table: Sequence[Standing], passing: Collection[str]) -> list[str]:
    """Down as many columns as fit. A method that never passed has no mean of its own."""
    lines: list[str] = []
    for rows in range(1, len(table) + 1):
        lines = [""] * rows
        for start in range(0, len(table), rows):
            column = table[start : start + rows]
            longest = max(len(own.method) for own in column)
            for row, own in enumerate(column):
                value = shown(own.mean) if own.method in passing else "failed"
                lines[row] += f"  {own.place:<3}{own.method:<{longest}} {value:>6} "
        if len(lines[0]) <= _WIDTH:
            break
    return [line.rstrip() for line in lines]


def _key(sides: Sequence[Advice]) -> Iterator[str]:
    if any(standing.is_tied for own in sides for standing in own.rivals):
        yield "= marks a tie: the lead is inside the noise."


def _problems(boards: Sequence[Board], *, are_all: bool) -> Iterator[str]:
    """A line for each method that failed, each broken bound, and each method that never ran."""
    by_method: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for board in boards:
        for record in board.records:
            by_method[board.experiment.kind, record.plugin].append(record)
    failures, skips = [], []
    for (_, method), records in sorted(by_method.items()):
        if failed := [record for record in records if record.status == "failed"]:
            where = sorted({record.experiment for record in failed})
            more = f" and {len(where) - 1} more" * (len(where) > 1)
            failures.append(
                f"{method} failed {len(failed)} of {len(records)} cases, in {where[0]}{more}: {_reason(failed[0])}"
            )
        elif all(record.status == "skipped" for record in records):
            skips.append(f"{method} skipped: {_reason(records[0])}")
    bounds = [f"{board.experiment.name}: {line}" for board in boards for line in broken(board)]
    for lines in (failures, bounds, skips):
        yield from lines[:_MOST_PROBLEMS]
        yield from [f"... and {len(lines) - _MOST_PROBLEMS} more such lines"] * (len(lines) > _MOST_PROBLEMS)
    open_bounds = sum(len(list(unjudged(board))) for board in boards)
    if boards and not failures and not bounds:
        yield (
            f"{'No' if are_all else 'In the other experiments, no'} test failed, and no sanity bound is broken."
            + f" Bounds that this run cannot judge: {open_bounds}." * bool(open_bounds)
        )


def _reason(record: Record) -> str:
    return (record.reason or "").partition("\n")[0]


def _lines(texts: Iterable[str], indent: str = "") -> str:
    wrap = textwrap.TextWrapper(_WIDTH, indent, f"{indent}  ", break_on_hyphens=False, break_long_words=False)
    return "".join(f"{wrap.fill(terminal_text(text))}\n" for text in texts if text)
