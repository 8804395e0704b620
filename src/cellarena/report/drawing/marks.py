"""The layouts that several kinds of figure share: rows of methods, lines along an axis, and heat maps."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.path import Path
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Affine2D

from cellarena.report.board import Board, Values, without_grids
from cellarena.report.drawing.panel import FAINT, INK, label, method_id, new_axes, text_width
from cellarena.report.ranking import order
from cellarena.report.table import direction, listed, shown, spoken
from cellarena.results.experiment import Experiment

ROW_POINTS = 14

PAGE_POINTS = 795

_CELL_HEIGHT = 16
_KEY_STEPS, _KEY_POINTS = 9, 63

CUT_INTERVAL = (
    "An open arrowhead marks an interval that is cut there, by the axis or by the values that are possible."
)


def plain_methods(board: Board) -> list[str]:
    """Best first, without the variants that have figures of their own."""
    return order(without_grids(board))


def failures_note(board: Board, metric: str) -> str:
    """For a figure of `board.values(metric)`."""
    failed = board.failed(metric)
    names = [method for method in plain_methods(board) if method in failed]
    return f"Failed runs of {listed(names)} are drawn as the worst value." if names else ""


def cut_ends(span: tuple[float, float], *limits: tuple[float, float]) -> list[int]:
    """Which ends of an interval, 0 for the lower and 1 for the upper, reach any of these limits."""
    least, most = max(own[0] for own in limits), min(own[1] for own in limits)
    return [0] * bool(span[0] <= least) + [1] * bool(span[1] >= most)


def arrowhead(end: int, *, upright: bool = False) -> dict[str, Any]:
    """Arguments of `plot` for the open arrowhead at the lower (0) or upper (1) end of a cut interval."""
    back = 1 - 2 * end
    corners = np.array([(back, 0.8), (0, 0), (back, -0.8)])
    shape = Path(corners[:, ::-1] if upright else corners)
    return {
        "marker": shape,
        "markersize": 9,
        "markeredgewidth": 1.2,
        "markerfacecolor": "none",
        "clip_on": False,
    }


def facets(board: Board, name: str | None) -> Iterator[tuple[str, Board]]:
    """A title and the records for each value of a parameter; all the records if there is no parameter."""
    if name is None:
        yield "", board
        return
    for level in board.levels(name):
        title = (
            str(level)
            if name == "dataset"
            else spoken(level)
            if isinstance(level, str)
            else f"{spoken(name)} {level:g}"
        )
        yield title, board.where({name: level})


def metric_parts(
    board: Board, metrics: Sequence[str], each: str | None, *, right: float
) -> Iterator[tuple[Axes, str, dict[str, Values], list[str]]]:
    """For each metric and value of `each`: a row for each method, the metric, their values in that order, and notes."""
    ranked, parts = plain_methods(board), list(facets(board, each))
    width = plot_width(max(len(parts) * len(metrics), 1), text_width(ranked) + 12 + right)
    for title, part in parts:
        for metric in metrics:
            found = part.values(metric)
            if values := {method: found[method] for method in ranked if method in found}:
                fewer = values.keys() - part.covering(metric)
                names = [method + "*" * (method in fewer) for method in values]
                axes = method_rows(names, title, spoken(metric), width=width, right=right, bottom=47)
                axes.set_xlabel(f"{axes.get_xlabel()}\n{direction(board.experiment, metric)}")
                notes = [
                    "A name with * has fewer cases than the others, so it does not compare." * bool(fewer)
                ]
                notes += [
                    "Controls are grey."
                    * any(r.role == "control" and r.method in values for r in part.records)
                ]
                yield axes, metric, values, [*notes, failures_note(board, metric)]


def plot_width(panels: int, margins: float, *, legend: float = 0) -> float:
    """For each of a figure's panels, so that they fill the page's rows evenly."""
    most = max(int((PAGE_POINTS - legend) // (margins + 62 + 80 * bool(legend))), 1)
    in_a_row = -(-panels // -(-panels // most))
    return min((PAGE_POINTS - legend) / in_a_row - margins - 4, 290)


def method_rows(
    names: Sequence[str],
    title: str,
    quantity: str,
    *,
    width: float = 135,
    right: float = 12,
    bottom: float = 36,
) -> Axes:
    """A row for each name, the first on top."""
    axes = new_axes(
        width, ROW_POINTS * len(names), title, left=text_width(names) + 12, right=right, bottom=bottom
    )
    axes.set(ylim=(len(names) - 0.5, -0.5), xlabel=label(quantity))
    row_names(axes, names)
    axes.spines["left"].set_visible(False)
    scale(axes, "x", ticks=round(width / 36))
    return axes


def row_names(axes: Axes, names: Sequence[str]) -> None:
    """As plain text, which draws much faster than ticks."""
    axes.set_yticks([])
    for row, name in enumerate(names):
        axes.annotate(
            label(name),
            (0, row),
            (-6, 0),
            axes.get_yaxis_transform(),
            "offset points",
            ha="right",
            va="center",
            gid=method_id(name.removesuffix("*"), names_a_row=True),
        )


def scale(axes: Axes, which: str, *, log: bool = False, ticks: int = 5, grid: bool = True) -> None:
    """Call it after plotting where the scale is logarithmic."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    if log:
        axes.set(**{f"{which}scale": "log"})
        axis.set_minor_locator(NullLocator())
    low, high = axis.get_view_interval()
    if log and high > 6 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 150 * low else (1,), numticks=8))
    else:
        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:z,.6g}".replace("-", "−")))
    axis.grid(grid)


def heat_table(
    values: Sequence[Sequence[float | None]],
    rows: Sequence[str],
    columns: Sequence[str],
    title: str,
    colours: tuple[Colormap, Normalize],
    *,
    texts: Mapping[tuple[int, int], str] | None = None,
    heading: str = "",
    key: tuple[str, str] | None = None,
) -> Axes:
    """Each value written on its colour.

    `texts` replace some, `heading` says what the columns are, and `key` names the two ends of the colour key.
    """
    key = key or (shown(float(colours[1].vmin or 0)), shown(float(colours[1].vmax or 0)))
    written = {(r, c): shown(value) for r, row in enumerate(values) for c, value in enumerate(row)} | dict(
        texts or {}
    )
    widths = [max(text_width(written[r, c] for r in range(len(rows))) + 5, 22) for c in range(len(columns))]
    upright = [max(width, text_width([name]) + 4) for name, width in zip(columns, widths, strict=True)]
    widths = upright if sum(upright) < PAGE_POINTS / 2 else widths
    edges = np.cumsum([0, *widths])
    slanted = any(text_width([name]) > width for name, width in zip(columns, widths, strict=True))
    reach = 0.72 * text_width(columns) if slanted else 0
    left = max(text_width(rows) + 12, 0.72 * text_width(columns[:1]) * slanted)
    right = max(12, text_width(key[:1]) + _KEY_POINTS + text_width(key[1:]) + 24 - left - edges[-1])
    bottom = 38 + reach + 14 * bool(heading)
    axes = new_axes(edges[-1], _CELL_HEIGHT * len(rows), title, left=left, right=right, bottom=bottom)
    _colour_key(axes, colours[0], key)
    table = np.ma.masked_invalid(np.array(values, float))
    axes.pcolormesh(
        edges, np.arange(len(rows) + 1) - 0.5, table, cmap=colours[0], norm=colours[1], ec="white", lw=0.8
    )
    axes.set(ylim=(len(rows) - 0.5, -0.5), xticks=[])
    axes.set_frame_on(False)
    axes.set_xlabel(heading, labelpad=17 + reach)
    row_names(axes, rows)
    centres = (edges[1:] + edges[:-1]) / 2
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {"ha": "center"}
    )
    for centre, name in zip(centres, columns, strict=True):
        axes.text(centre, len(rows) - 0.3, label(name), va="top", **slant)
    for (row, column), text in written.items():
        value = values[row][column]
        is_dark = value is not None and np.dot(colours[0](colours[1](value))[:3], (0.3, 0.59, 0.11)) < 0.52
        axes.text(
            centres[column],
            row + 0.05,
            text,
            ha="center",
            va="center",
            size=8,
            color="white" if is_dark else INK,
            gid=method_id(rows[row]),
        )
    return axes


def _colour_key(axes: Axes, colours: Colormap, ends: tuple[str, str]) -> None:
    """Along the panel's lower edge. A few rectangles draw much faster than a colour bar."""
    figure, step = axes.figure, _KEY_POINTS / _KEY_STEPS
    assert isinstance(figure, Figure)
    in_points = Affine2D().scale(*1 / (72 * figure.get_size_inches())) + figure.transFigure
    start = 12 + text_width(ends[:1])
    for index in range(_KEY_STEPS):
        colour = colours(index / (_KEY_STEPS - 1))
        figure.add_artist(Rectangle((start + index * step, 6), step, 8, fc=colour, transform=in_points))
    for x, text, side in ((start - 4, ends[0], "right"), (start + _KEY_POINTS + 4, ends[1], "left")):
        figure.text(x, 7, text, ha=side, size=8, color=FAINT, transform=in_points)


def better_is_darker(values: Sequence[float], sign: int) -> tuple[Colormap, Normalize]:
    return colormaps["YlGnBu" if sign > 0 else "YlGnBu_r"], Normalize(min(values), max(values), clip=True)


def key_ends(experiment: Experiment, metric: str, scale: Normalize) -> tuple[str, str]:
    low, high = shown(float(scale.vmin or 0)), shown(float(scale.vmax or 0))
    if not direction(experiment, metric) or low == high:
        return low, high
    return (
        (f"worse {low}", f"{high} better")
        if experiment.sign(metric) > 0
        else (f"better {low}", f"{high} worse")
    )
