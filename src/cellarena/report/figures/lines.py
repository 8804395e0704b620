"""Each method's mean along an axis: sweeps, scaling and perturbations."""

from collections.abc import Iterator, Sequence

import numpy as np

from cellarena.report.board import Board, Values, mean
from cellarena.report.drawing.marks import facets, failures_note, plain_methods, plot_width, scale
from cellarena.report.drawing.panel import Palette, Panel, finished, new_axes, text_width
from cellarena.report.table import quantity, spoken
from cellarena.results.experiment import COSTS


def panels(
    board: Board,
    palette: Palette,
    *,
    metrics: Sequence[str],
    by: Sequence[str],
    each: str | None = None,
    log: bool = False,
) -> Iterator[Panel]:
    """A panel for each metric, each axis in `by` and each value of `each`. `log` applies to both axes."""
    ranked, drawn = plain_methods(board), set()
    parts, trivial = list(facets(board, each)), {r.plugin for r in board.records if r.role != "method"}
    notes = ["A line joins a method's means.", "Both axes are logarithmic." * log]
    if set(metrics) <= set(COSTS) and trivial:
        notes.append(
            "Baselines and controls cost next to nothing, and are left out so as not to stretch the axis."
        )
        ranked = [method for method in ranked if method not in trivial]
    width = plot_width(max(len(metrics) * len(parts) * len(by), 1), 62, legend=text_width(ranked) + 52)
    for metric in metrics:
        for title, part in parts:
            for axis in by:
                levels = part.levels(axis)
                columns = [_comparable(part.where({axis: level}), metric) for level in levels]
                if not (
                    methods := [method for method in ranked if any(method in column for column in columns)]
                ):
                    continue
                axes = new_axes(width, 200, title)
                for method in methods:
                    means = np.array([mean(column.get(method, {})) for column in columns], float)
                    shown = np.where(means > 0, means, np.nan) if log else means
                    axes.plot(levels, shown, markevery=len(levels) // 8 + 1, **palette.line(method))
                axes.set(xlabel=spoken(axis), ylabel=quantity(board.experiment, metric))
                scale(axes, "x", log=log, grid=False)
                scale(axes, "y", log=log, ticks=6)
                if len(levels) <= 5 and (log or (np.diff(levels) > np.ptp(levels) / 7).all()):
                    axes.set_xticks(levels)
                drawn.update(methods)
                yield finished(axes, f"{metric} by {axis} {title}", *notes, failures_note(board, metric))
    if drawn:
        yield palette.legend([method for method in ranked if method in drawn])


def _comparable(board: Board, metric: str) -> dict[str, Values]:
    """A mean over fewer data sets would bend a line for no reason of the method's."""
    covering = board.covering(metric)
    return {method: own for method, own in board.values(metric).items() if method in covering}
