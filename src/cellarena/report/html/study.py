"""The report of a results folder: what to use, the rankings, each experiment, the history and the provenance."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from cellarena.base.text import counted
from cellarena.report.advice import HOW_SURE, Advice, advice_table, opening
from cellarena.report.board import Board, split_by_input
from cellarena.report.bounds import broken, unjudged, verdicts
from cellarena.report.declared import declared_tables
from cellarena.report.drawing.panel import Palette, house_style
from cellarena.report.history import Series, histories, history_panels
from cellarena.report.html.page import Block, Folded, Plate, Remark, Section, render_page
from cellarena.report.leaderboard import leaderboard, problems, usability, without_coverage
from cellarena.report.plates import TaskFigures, task_figures
from cellarena.report.provenance import datasets_table, facts_table, methods_table, versions_table
from cellarena.report.table import Cell, Table, listed, marked, sentence, spoken
from cellarena.report.terms import TERMS
from cellarena.results.experiment import COSTS
from cellarena.results.store import Results

_HISTORY = (
    "Means over the current run's cases. Times are scaled to its machine, and cached ones are left out."
)
_QUICK = (
    "This is the quick profile, with few data sets and seeds and without the slowest methods. "
    "The nightly profile gives firmer answers."
)


def study_page(results: Results, past: Iterable[Results] | None = None) -> str:
    tasks, records = list(task_figures(results)), results.records
    series = {} if past is None else histories(results, past)
    with house_style():
        rankings = [
            Section(f"answer-{t.kind}", t.title, list(_rankings(t)), palette=t.palette) for t in tasks
        ]
        details = [
            Section(t.kind, t.title, parts=[_experiment(t, board) for board in t.boards]) for t in tasks
        ]
        trends = [
            Section(
                f"history-{task.kind}",
                task.title,
                [
                    block
                    for b in task.boards
                    for block in _history(b, series[b.experiment.name, b.simulated], task.palette)
                ]
                or [Remark("There is no earlier run yet.")],
            )
            for task in tasks
            if series
        ]
    sections = [
        _advice(tasks),
        Section("answer", "The main rankings", parts=rankings),
        *details,
        *[Section("history", "History", parts=trends)] * bool(trends),
        Section("methods", "The methods", parts=[_methods(task) for task in tasks]),
        Section("provenance", "Where these results come from", [
            facts_table(results),
            *map(Remark, results.notes),
            datasets_table(results),
            Folded("Package versions", [versions_table(records)]),
        ]),
    ]  # fmt: skip
    subtitle = (
        f"{counted(len(records), 'run')} in {counted(len(results.experiments), 'experiment')}, profile "
        f"{' and '.join(sorted({record.profile for record in records}))}, {max(r.finished for r in records)[:10]}"
    )
    return render_page("cellarena benchmark report", subtitle, sections, TERMS)


def _advice(tasks: list[TaskFigures]) -> Section:
    boards = [board for task in tasks for board in task.boards]
    records = [record for board in boards for record in board.records]
    blocks: list[Block] = [Remark(HOW_SURE + f" {_QUICK}" * all(r.profile == "quick" for r in records))]
    if all(board.simulated for board in boards):
        blocks.append(
            Remark("All of these data are simulated, so the order may differ on real cells.", "alarm")
        )
    if failed := sorted({record.method for record in records if record.status == "failed"}):
        blocks.append(
            Remark(f"Some runs of {listed(failed)} failed, and count as the worst result.", "alarm")
        )
    if doubtful := [board.experiment.title for board in boards if any(broken(board))]:
        blocks.append(Remark(f"A sanity bound is broken, so read with care: {'; '.join(doubtful)}.", "alarm"))
    parts = [
        Section(f"advice-{t.kind}", t.title, [advice_table("", t.boards)], palette=t.palette) for t in tasks
    ]
    return Section("advice", "What to use", blocks, parts)


def _rankings(task: TaskFigures) -> Iterator[Block]:
    for board, side in ((own, part) for own in opening(task.boards) for part in split_by_input(own)):
        found = Advice(side, task.boards)
        yield Remark(f"{marked(sentence(side.experiment.title), side.simulated)}: {found.verdict}", "lead")
        yield from (Remark(text, "alarm") for text in (found.warning, *problems(side, "failed")) if text)
        yield _drawn(task.ranking(board, side))
        yield from map(Remark, (*without_coverage(found.contest), *problems(side, "skipped")))
        yield Folded("Ranking as a table", [replace(leaderboard(side), title="")])
    for plate in task.summary():
        header, notes = (
            [own.title for own in task.criteria],
            [f"{own.title}: {own.quantity}" for own in task.criteria],
        )
        rows: list[list[Cell]] = [[m, *(own.values.get(m) for own in task.criteria)] for m in task.summarised]
        yield from (plate, Folded("Values behind the dots", [Table("", ["method", *header], rows, notes)]))


def _experiment(task: TaskFigures, board: Board) -> Section:
    experiment, statuses = board.experiment, [verdict.status for verdict in verdicts(board)]
    sides = list(split_by_input(board))
    blocks: list[Block] = [Remark(experiment.about, "text")] * bool(experiment.about)
    if experiment.ranking.metric not in COSTS:  # whatever does least would win
        blocks += [Remark(f"{sentence(s.side)}: " * bool(s.side) + Advice(s).verdict, "text") for s in sides]
    states = {"passed": "holding", "failed": "broken", "skipped": "not judged"}
    tally = [f"{statuses.count(status)} {word}" for status, word in states.items() if status in statuses]
    holding = f" Sanity bounds: {', '.join(tally)}." * bool(tally)
    blocks.append(Remark(f"To run it alone, give -k {experiment.name}.{holding}"))
    blocks += [Remark(line, "alarm") for line in (*broken(board), *problems(board, "failed"))]
    blocks += map(Remark, problems(board, "skipped"))
    blocks.append(Folded("What the controls are", list(_controls(board))))
    blocks += map(_drawn, task.figures(board))
    blocks.append(Folded("Sanity bounds that this run cannot judge", [*map(Remark, unjudged(board))]))
    tables = [
        replace(table, title=marked(sentence(table.title.removeprefix(f"{board.title}: ")), board.simulated))
        for table in (*map(leaderboard, sides), *declared_tables(board))
    ]
    blocks.append(Folded(f"Ranking and tables ({len(tables)})", tables))
    anchor, tag = experiment.name + "-simulated" * board.simulated, "simulated" * board.simulated
    return Section(anchor, sentence(experiment.title), blocks, tag=tag, palette=task.palette)


def _controls(board: Board) -> Iterator[Table]:
    if found := {record.method: record.description for record in board.records if record.role == "control"}:
        yield Table("", ["method", "what it gives"], sorted(found.items()), wraps=True)


def _drawn(plate: Plate) -> Block:
    return plate if plate.panels else Remark(f"Not drawn: {plate.title}. {plate.caption}")


def _methods(task: TaskFigures) -> Section:
    records = [record for board in task.boards for record in board.records]
    blocks: list[Block] = [methods_table("", records), Folded("Usability", list(usability(records)))]
    return Section(f"methods-{task.kind}", task.title, blocks, palette=task.palette)


def _history(board: Board, series: Series, palette: Palette) -> Iterator[Block]:
    ranking = board.experiment.ranking
    leading = [metric for metric in dict.fromkeys([ranking.metric, "seconds", "peak_mb"]) if metric in series]
    others = sorted(series.keys() - leading, key=lambda metric: (metric in COSTS, metric))
    title = marked(f"History: {board.experiment.title}", board.simulated)
    if panels := list(history_panels(series, leading, palette)):
        yield Plate(title, panels, _HISTORY)
        if others:
            more = Plate(f"{title}, further metrics", list(history_panels(series, others, palette)))
            yield Folded(
                f"Also {', '.join(map(spoken, others[:3]))}{' and more' * (len(others) > 3)}", [more]
            )
