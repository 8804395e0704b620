"""A count that should equal a parameter, such as clusters and cell types, coloured by how far it misses."""

from collections.abc import Iterator

from matplotlib import colormaps
from matplotlib.colors import Normalize

from cellarena.report.board import Board, mean
from cellarena.report.drawing.marks import heat_table, plain_methods
from cellarena.report.drawing.panel import Palette, Panel, finished
from cellarena.report.table import spoken

_LARGEST_MISS = 4


def panels(board: Board, _: Palette, *, metric: str, truth: str, by: str) -> Iterator[Panel]:
    ranked, levels = plain_methods(board), board.levels(by)
    for right in board.levels(truth):
        columns = [board.where({truth: right, by: level}).measured(metric) for level in levels]
        if not (methods := [method for method in ranked if any(method in column for column in columns)]):
            continue
        values = [[mean(column.get(method, {})) for column in columns] for method in methods]
        texts = {
            (r, c): f"{round(v, 1):g}"
            for r, row in enumerate(values)
            for c, v in enumerate(row)
            if v is not None
        }
        colours = colormaps["RdBu_r"], Normalize(right - _LARGEST_MISS, right + _LARGEST_MISS)
        names, title = [f"{level:g}" for level in levels], f"{right} {spoken(truth)}"
        yield finished(
            heat_table(
                values,
                methods,
                names,
                title,
                colours,
                texts=texts,
                heading=spoken(by),
                key=("too few", "too many"),
            ),
            f"{metric}, {title}",
            f"Each square gives the mean number of {spoken(metric)}. White is right, red is too many and blue too few.",
        )
