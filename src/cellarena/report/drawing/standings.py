"""The panels that open a task: the ranking with its intervals, accuracy against time, and the many-criteria summary."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from cellarena.report.board import mean, on_cases
from cellarena.report.criteria import Criterion
from cellarena.report.drawing.marks import (
    CUT_INTERVAL,
    ROW_POINTS,
    arrowhead,
    cut_ends,
    failures_note,
    method_rows,
    row_names,
    scale,
)
from cellarena.report.drawing.panel import (
    FAINT,
    FONT_POINTS,
    GRID,
    INK,
    Palette,
    Panel,
    finished,
    label,
    new_axes,
    text_width,
)
from cellarena.report.ranking import Contest, Standing
from cellarena.report.table import marked, quantity, shown

_SHORTEST_SECONDS = 1e-3
_INTERVALS = (
    "Lines are 95% intervals. Ranks come from differences on the same cases, so two methods can differ in rank "
    "though their lines overlap."
)
_TIES = "A grey band and = mark a tie: methods that cannot be told from the first of them."

_ROW_POINTS, _COLUMN_POINTS = 19, 34
_ACCURACY_COLOUR, _CONTROL_COLOUR = "#0b5394", "#b4b9c2"


def standing_panels(contest: Contest, table: Sequence[Standing], palette: Palette) -> Iterator[Panel]:
    """Of the methods that have every case."""
    table = [standing for standing in table if standing.is_complete]
    if table:
        axis = quantity(contest.board.experiment, contest.metric)
        yield _ranking(table, contest, palette, axis)
        if not contest.is_cost:
            yield from _against_time(contest, table, palette, axis)


def _ranking(table: Sequence[Standing], contest: Contest, palette: Palette, axis: str) -> Panel:
    title = "Means, not tested" if contest.untested else "Ranking"
    axes = method_rows([own.method for own in table], title, axis, width=228, right=66)
    means = [own.mean or 0.0 for own in table]
    spans = [own.interval or (middle, middle) for own, middle in zip(table, means, strict=True)]
    # A control far off the scale would squeeze the methods together, so it becomes an arrow at the edge.
    of_rivals = [span for own, span in zip(table, spans, strict=True) if own.method in contest.rivals]
    ranked = np.array(of_rivals if len(of_rivals) > 1 and np.ptp(of_rivals) else spans)
    reach = np.ptp(ranked) or 0.1
    near = [middle for middle in means if ranked.min() - reach < middle < ranked.max() + reach]
    low, high = min(ranked.min(), *near) - 0.06 * reach, max(ranked.max(), *near) + 0.06 * reach
    possible = contest.board.experiment.limits(contest.metric)
    notes = ["Dots are means on the same cases."]
    notes += ["Controls are grey." * any(own.method not in contest.rivals for own in table)]
    notes += [_INTERVALS * any(own.interval for own in table), _TIES * any(own.is_tied for own in table)]
    for row, (own, middle, span) in enumerate(zip(table, means, spans, strict=True)):
        marks = palette.marks(own.method, markersize=6, clip_on=False)
        axes.plot(span, [row, row], color=marks["color"], gid=marks["gid"], lw=1.6, solid_capstyle="butt")
        if not low <= middle <= high:
            marks["marker"] = "<" if middle < low else ">"
            notes.append("A filled arrowhead marks a mean that lies off the scale.")
        for end in cut_ends(span, possible, (low, high)) if own.interval else ():
            if low <= middle <= high or low < span[1 - end] < high:
                axes.plot(np.clip(span[end], low, high), row, **marks | arrowhead(end))
                notes.append(CUT_INTERVAL)
        axes.plot(np.clip(middle, low, high), row, **marks)
        for offset, text, colour in ((8, shown(middle), None), (40, own.place, FAINT)):
            axes.annotate(
                text,
                (1, row),
                (offset, 0),
                axes.get_yaxis_transform(),
                "offset points",
                va="center",
                color=colour,
                gid=marks["gid"],
            )
    for _, group in groupby(
        (row for row, own in enumerate(table) if own.is_tied), lambda row: table[row].rank
    ):
        rows = list(group)
        axes.axhspan(rows[0] - 0.42, rows[-1] + 0.42, color=GRID, alpha=0.55, lw=0, zorder=0)
    axes.set_xlim(low, high)
    return finished(axes, f"{title}: {axis}", *notes, failures_note(contest.board, contest.metric))


def _against_time(
    contest: Contest, table: Sequence[Standing], palette: Palette, axis: str
) -> Iterator[Panel]:
    times = contest.board.measured("seconds")
    points = {
        own.method: (
            max(mean(on_cases(times[own.method], contest.cases)) or 0, _SHORTEST_SECONDS),
            own.mean or 0,
        )
        for own in table
        if own.method in contest.rivals and own.method in times
    }
    if len(points) > 1:
        axes = new_axes(290, max(ROW_POINTS * len(table), 150), "Accuracy against time", right=20)
        for method, point in points.items():
            axes.plot(*point, **palette.marks(method, markersize=6.5))
        axes.set(xlabel="seconds a run", ylabel=axis, xscale="log")
        axes.margins(0.14, 0.1)
        scale(axes, "x", log=True)
        scale(axes, "y", ticks=6)
        _name_points(axes, points, palette)
        yield finished(
            axes,
            f"{axis} against time",
            "The second panel sets each mean against its time, on a logarithmic scale.",
        )


def _name_points(axes: Axes, points: dict[str, tuple[float, float]], palette: Palette) -> None:
    """Each name takes the nearest place around its point that is free."""
    in_points = 72 / axes.figure.dpi
    places = axes.transData.transform(list(points.values())) * in_points
    frame = Bbox(axes.bbox.get_points() * in_points).padded(2)
    taken = [Bbox.from_bounds(x - 4, y - 4, 8, 8) for x, y in places]
    for (method, point), (x, y) in zip(points.items(), places, strict=True):
        width, height = text_width([method]) * 8 / FONT_POINTS, 8
        # Away from the closest point first, or the names of two close points would change places.
        closest = places[np.argsort(np.hypot(*(places - (x, y)).T))[:2][-1]]
        away = 1 if y >= closest[1] else -1
        offsets = [(6, 0), (-6 - width, 0), (-width / 2, 9 * away)]
        offsets += [(side, rise * away) for rise in (8, 16, -8, -16, 25, -25) for side in (7, -7 - width)]
        boxes = [Bbox.from_bounds(x + dx, y + dy - height / 2, width, height) for dx, dy in offsets]
        clashes = [
            box.count_overlaps(taken) + 2 * (box.x0 < frame.x0 or box.x1 > frame.x1 + 15 or box.y0 < frame.y0)
            for box in boxes
        ]
        (dx, dy), box = offsets[int(np.argmin(clashes))], boxes[int(np.argmin(clashes))]
        taken.append(box)
        anchor, side = (dx, "left") if dx > 0 else (dx + width, "right") if dx + width < 0 else (0, "center")
        leader = (
            {"arrowstyle": "-", "lw": 0.5, "color": FAINT, "shrinkA": 0, "relpos": (dx < 0, 0.5)}
            if abs(dy) > 10
            else None
        )
        axes.annotate(
            label(method),
            point,
            (anchor, dy),
            "data",
            "offset points",
            leader,
            ha=side,
            va="center",
            size=8,
            gid=palette.marks(method)["gid"],
        )


def summary_panel(columns: Sequence[Criterion], methods: Sequence[str], palette: Palette) -> Panel:
    titles = [marked(column.title, column.simulated) for column in columns]
    reach = 0.72 * text_width(titles)
    axes = new_axes(
        _COLUMN_POINTS * len(columns),
        _ROW_POINTS * len(methods),
        left=text_width(methods) + 12,
        right=0.72 * text_width(titles[-2:]),
        top=reach + 14,
        bottom=6,
    )
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(methods) - 0.5, -0.5), xticks=[])
    axes.set_frame_on(False)
    row_names(axes, methods)
    axes.hlines(range(len(methods)), -0.5, len(columns) - 0.5, GRID, lw=0.7, zorder=0)
    for place, (column, title) in enumerate(zip(columns, titles, strict=True)):
        colour = INK if column.is_practical else _ACCURACY_COLOUR
        axes.text(place, -0.75, label(title), rotation=45, rotation_mode="anchor", color=colour)
        if place and column.is_practical != columns[place - 1].is_practical:
            axes.axvline(place - 0.5, color=FAINT, lw=0.7)
    for row, method in enumerate(methods):
        merits = {at: column.merit(method) for at, column in enumerate(columns) if method in column.cases}
        marks, sizes = palette.marks(method), [(3 + 13 * merit) ** 2 for merit in merits.values()]
        rims = [INK if method in columns[at].best else "none" for at in merits]
        axes.scatter(
            list(merits),
            [row] * len(merits),
            sizes,
            _CONTROL_COLOUR if palette[method].dashes else marks["color"],
            edgecolors=rims,
            lw=1.6,
            gid=marks["gid"],
        )
    return finished(axes, "Each method's standing on each criterion")
