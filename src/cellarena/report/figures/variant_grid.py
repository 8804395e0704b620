"""One plugin's variants over two of its parameters, such as depth × width."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cellarena.report.board import Board, mean, variant_labels
from cellarena.report.drawing.marks import better_is_darker, heat_table, key_ends
from cellarena.report.drawing.panel import Palette, Panel, finished
from cellarena.report.table import spoken


def panels(
    board: Board,
    _: Palette,
    *,
    method: str,
    metrics: Sequence[str],
    along: str,
    across: str,
    fixed: Mapping[str, Any] | None = None,
) -> Iterator[Panel]:
    labels = variant_labels(board, method, along, across, fixed or {})
    levels, others = (sorted({key[axis] for key in labels}) for axis in (0, 1))
    for metric in metrics if len(labels) > 1 else ():
        found = board.values(metric)
        values = [
            [mean(found.get(labels.get((level, other), ""), {})) for level in levels] for other in others
        ]
        if known := [value for row in values for value in row if value is not None]:
            rows, colours = (
                [f"{spoken(across)} {other}" for other in others],
                better_is_darker(known, board.experiment.sign(metric)),
            )
            axes = heat_table(
                values,
                rows,
                list(map(str, levels)),
                f"{method}: {spoken(metric)}",
                colours,
                heading=spoken(along),
                key=key_ends(board.experiment, metric, colours[1]),
            )
            yield finished(
                axes,
                f"{metric} by {along} and {across}",
                f"Each number is the mean of one version of {method}, coloured as the key shows.",
                "A dash is a version that has no result in this run."
                * (len(known) < len(levels) * len(others)),
            )
