"""The report as text."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from cellarena.base.text import terminal_text
from cellarena.report.board import boards
from cellarena.report.bounds import broken, unjudged
from cellarena.report.declared import declared_tables
from cellarena.report.leaderboard import leaderboard
from cellarena.report.sides import sides
from cellarena.report.table import Table, shown
from cellarena.report.usability import usability
from cellarena.results.store import Results

_STAND_IN_NOTE = (
    "These data are simulated. For real sets run `cellarena data fetch`, or name a folder with --data."
)


def render(results: Results, *, colour: bool = False, all_tables: bool = False) -> str:
    """Each board's leaderboard, after its further tables if it is a headline, the only one, or on request."""
    parts = [render_table(table, colour=colour) for table in usability(results.records)]
    for board in boards(results):
        detailed = all_tables or board.experiment.headline or len(results.experiments) == 1
        parts += [
            render_table(table, colour=colour) for table in (declared_tables(board) if detailed else ())
        ]
        parts += [render_table(leaderboard(side), colour=colour) for side in sides(board)]
        lines = [*unjudged(board), *broken(board)]
        parts += ["".join(f"{terminal_text(line)}\n" for line in lines)] * bool(lines)
        if board.simulated and board.experiment.headline:
            parts.append(f"{_STAND_IN_NOTE}\n")
    return "\n".join([*parts, *map(terminal_text, results.notes)]).rstrip() + "\n"


def render_table(table: Table, *, colour: bool = False) -> str:
    """As wide as it needs to be: a squeezed table would cut names and digits."""
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(table.header):
        is_text = index == 0 or table.holds_words(index)
        grid.add_column(Text(terminal_text(name)), justify="left" if is_text else "right")
    for row in table.rows:
        grid.add_row(*(Text(terminal_text(shown(cell))) for cell in row))
    console = Console(width=10_000, force_terminal=colour, no_color=not colour, highlight=False)
    with console.capture() as captured:
        console.print(Text(terminal_text(table.title), "bold"))
        if table.rows:
            console.print(grid)
        for note in table.notes:
            console.print(Text(terminal_text(note), "dim"))
    return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())
