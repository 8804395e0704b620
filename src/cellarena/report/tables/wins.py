"""On how many data sets each method beats every baseline, and on how many it is the best."""

from collections.abc import Iterator, Sequence

from cellarena.report.board import Board
from cellarena.report.ranking import Contest, order
from cellarena.report.table import Cell, Table

_NOTE = (
    "Counts of a better mean, however slightly, among the data sets that the method ran. They are no test."
)


def tables(board: Board, title: str, *, metrics: Sequence[str]) -> Iterator[Table]:
    roles = {record.method: record.role for record in board.records}
    parts = [board.where({"dataset": name}) for name in {record.dataset for record in board.records}]
    header = ["method"]
    rows: dict[str, list[Cell]] = {method: [] for method in order(board) if roles[method] == "method"}
    for metric in metrics:
        sign = board.experiment.sign(metric)
        contests = [Contest(part, metric) for part in parts]
        means = [{m: sign * (own.mean(own.values[m]) or 0) for m in own.rivals} for own in contests]
        header += [f"{metric} above baselines", f"{metric} best"]
        for method, row in rows.items():
            for rivals in (("baseline",), ("baseline", "method")):
                leads = [
                    found[method] - max(others)
                    for found in means
                    if method in found
                    and (others := [v for m, v in found.items() if m != method and roles[m] in rivals])
                ]
                row.append(f"{sum(lead > 0 for lead in leads)} of {len(leads)}" if leads else None)
    yield Table(title, header, [[method, *row] for method, row in rows.items() if any(row)], [_NOTE])
