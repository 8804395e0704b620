"""What the pages of `detect --report` and `annotate --report` share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cellarena.api.outcome import Outcome
from cellarena.report.html.page import Block, Folded, Remark, Section, render_page
from cellarena.report.table import Cell, Table

BLUE, ORANGE = "#0072b2", "#d55e00"


def outcome_page(
    title: str, outcome: Outcome, lead: str, figures: Sequence[Block], columns: Mapping[str, str]
) -> str:
    """It names the input without its folders, since a page gets passed around.

    `columns` explains those of the summary and of further tables, by the table's name.
    """

    def explained(name: str, table: Table) -> Table:
        return replace(table, title="", notes=[*filter(None, [columns.get(name)]), *table.notes])

    stored = {**outcome.stored, **outcome.stored["parameters"]}
    settings: list[list[Cell]] = [
        [name, ", ".join(value) if isinstance(value, dict) else str(value)]
        for name, value in stored.items()
        if name != "parameters"
    ]
    blocks = [
        Remark(lead, "lead"),
        *figures,
        explained("summary", outcome.summary_table()),
        *(Folded(own.title, [explained(name, own)]) for name, own in outcome.further_tables().items()),
        Folded("Settings", [Table("", ["", ""], settings)]),
    ]
    source = outcome.cells.selection.origin.rstrip("/").rpartition("/")[2]
    return render_page(
        f"{title} in {source}",
        f"{stored['method']}, cellarena {stored['version']}",
        [Section("result", "", blocks)],
    )
