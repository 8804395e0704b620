"""The figures of the report, each with a caption that is true of what it shows. The page and the export share them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from cellarena.plugins.tasks import KINDS
from cellarena.report.board import DOING_NOTHING, Board, boards_by_task, joined_inputs, plugin_of
from cellarena.report.criteria import Criterion, criteria
from cellarena.report.declared import resolved
from cellarena.report.drawing.panel import Palette, Panel
from cellarena.report.drawing.standings import standing_panels, summary_panel
from cellarena.report.html.page import Plate
from cellarena.report.leaderboard import basis, scope
from cellarena.report.ranking import Contest, order
from cellarena.report.table import listed, marked, sentence, spoken
from cellarena.results.store import Results

# Any experiment whose records keep droplets' scores gets these.
_OF_DROPLETS = (
    {"kind": "precision_recall", "title": "precision against recall"},
    {"kind": "missed_doublets", "title": "which doublets each method misses"},
)
_SUMMARY = (
    "The larger a dot, the more of the other methods have a worse mean there. A ring marks the best of the choices "
    "that you have. Neither is a test. Controls are grey. Columns about accuracy are named in blue, and those about "
    "cost and steadiness in black. A gap is a method that did not take part in that experiment, or lacks some of its "
    "cases; the experiment's own figures say why."
)


@dataclass(frozen=True)
class TaskFigures:
    """The boards of one kind of method, headline first and real before simulated."""

    kind: str
    boards: Sequence[Board]

    @property
    def title(self) -> str:
        return KINDS[self.kind].title

    @cached_property
    def palette(self) -> Palette:
        controls = {r.method for board in self.boards for r in board.records if r.role == "control"}
        methods = (method for board in self.boards for method in order(board) if method not in controls)
        return Palette(methods, sorted(controls))

    @cached_property
    def plugins(self) -> set[str]:
        """Those that a reader may look for in a figure: any that ran in the study, or has published values."""
        open_to_all = [board for board in self.boards if not board.experiment.methods]
        tables = [table for board in open_to_all for table in board.experiment.published.values()]
        records = [record for board in open_to_all for record in board.records]
        named = {record.plugin for record in records} | {
            name for own in tables for name in own.get("methods", ())
        }
        return named - {record.plugin for record in records if record.role == "control"}

    @cached_property
    def criteria(self) -> list[Criterion]:
        return list(criteria(self.boards))

    @cached_property
    def summarised(self) -> list[str]:
        """The rows of the summary: methods in the headline's order, then controls."""
        present = {method for column in self.criteria for method in column.cases}
        ranked = dict.fromkeys([*order(joined_inputs(self.boards[0])), *sorted(present)])
        return sorted(
            (m for m in ranked if m in present), key=lambda method: bool(self.palette[method].dashes)
        )

    def summary(self) -> Iterator[Plate]:
        if len(self.criteria) > 1:
            title = marked(f"{self.title} over many criteria", all(own.simulated for own in self.criteria))
            nothing = [
                f"The row {control} is doing nothing, which is one of your choices."
                for control in self.summarised
                if control in DOING_NOTHING
            ]
            panel = summary_panel(self.criteria, self.summarised, self.palette)
            yield Plate(title, [panel], " ".join([_SUMMARY, *nothing]))

    def ranking(self, board: Board, side: Board) -> Plate:
        """`side` is one of `split_by_input(board)`."""
        contest = Contest(side)
        panels = list(standing_panels(contest, contest.standings(), self.palette))
        rewritten = sorted({record.plugin for record in side.records if record.reimplementation})
        notes = [
            basis(contest),
            *_notes(panels),
            *self._absences(board, contest.board, panels, [contest.metric]),
        ]
        notes += [f"Our re-implementations, not the original code: {', '.join(rewritten)}."] * bool(rewritten)
        title = marked(f"Ranking: {side.experiment.title}", side.simulated)
        return Plate(title, panels, " ".join([scope(side), *notes]))

    def figures(self, board: Board) -> Iterator[Plate]:
        """One that could not be drawn has no panels, and its caption says why."""
        declared = board.experiment.figures
        extra = [own for own in _OF_DROPLETS if all(own["kind"] != other.get("kind") for other in declared)]
        yield from (self._declared(board, declaration) for declaration in declared)
        yield from (plate for declaration in extra if (plate := self._declared(board, declaration)).panels)

    def _declared(self, board: Board, declaration: Mapping[str, Any]) -> Plate:
        draw, part, options = resolved(board, "figures", declaration)
        panels, title = list(draw(part, self.palette, **options)), sentence(declaration["title"])
        metrics = options.get("metrics") or [options.get("metric", board.experiment.ranking.metric)]
        only = [options["method"]] if "method" in options else None
        absences = list(self._absences(board, part, panels, metrics, only))
        if not panels:
            why = " ".join(absences) if part.records else ""
            return Plate(title, [], why or "This run has none of the cases or variants that it shows.")
        # Published values are of real data, so a caption about them would be false on a simulation.
        own = "" if board.simulated and "published" in options else declaration.get("caption", "")
        used = [record for record in part.records if record.metrics.keys() & set(metrics)]
        if "metric" not in options and "metrics" not in options:
            used = [record for record in part.records if record.details]
        lacking = [spoken(metric) for metric in metrics if len(metrics) > 1 and not part.measured(metric)]
        notes = [own, scope(replace(part, records=used or part.records)), *_notes(panels), *absences]
        notes += [f"This run did not measure {listed(lacking)}."] if lacking else []
        return Plate(marked(title, board.simulated), panels, " ".join(filter(None, notes)))

    def _absences(
        self,
        board: Board,
        part: Board,
        panels: Sequence[Panel],
        metrics: Sequence[str],
        only: Collection[str] | None = None,
    ) -> Iterator[str]:
        """Why each method that is not in these panels is missing. They show `part` of the `board`."""
        ran = {record.plugin for record in board.records if record.role != "control"}
        wanted = set(only or ran | (set() if board.experiment.methods else self.plugins))
        # A panel of published values names methods that did not run.
        drawn = {plugin_of(method) for panel in panels for method in panel.methods}
        drawn &= {record.plugin for record in part.records if record.status != "skipped"}
        reasons = defaultdict(list)
        for plugin in sorted(wanted - drawn) if not (only and panels) else ():
            if reason := _why_absent(board, part, plugin, metrics):
                reasons[reason].append(plugin)
        for reason, plugins in reasons.items():
            # Their published values may be shown all the same.
            how = "Not shown" if ran & {*plugins} else "Not run"
            yield f"{how}: {listed(plugins)} ({reason.rstrip('.')})."


def task_figures(results: Results) -> Iterator[TaskFigures]:
    return (TaskFigures(kind, own) for kind, own in boards_by_task(results).items())


def _notes(panels: Sequence[Panel]) -> list[str]:
    return list(dict.fromkeys(note for panel in panels for note in panel.notes))


def _why_absent(board: Board, part: Board, plugin: str, metrics: Sequence[str]) -> str | None:
    """None for one that has all that the figure needs: that kind of figure says why it leaves it out."""
    if all(record.plugin != plugin for record in board.records):
        return _why_not_run(board)
    if not (records := [record for record in part.records if record.plugin == plugin]):
        return f"not ranked {part.side}" if part.side else "not run on these cases"
    if not (passed := [record for record in records if record.status == "passed"]):
        return f"{records[0].status}: " + (records[0].reason or "").partition("\n")[0]
    if not any(metric in record.metrics for record in passed for metric in metrics):
        gives_calls = any("calls" in r.details and "scores" not in r.details for r in passed)
        return "it gives calls, and no scores" if gives_calls else "no run of it has this measure"
    if not any(plugin_of(method) == plugin for metric in metrics for method in part.covering(metric)) or len(
        passed
    ) < len(records):
        return "results on only some of the cases"
    return None


def _why_not_run(board: Board) -> str:
    name = board.records[0].profile
    if (profile := board.experiment.profiles.get(name)) is None or profile.max_cost == float("inf"):
        return "not chosen for this run"
    return f"here the {name} profile leaves out methods that take over {profile.max_cost:g} s, or --method chose others"
