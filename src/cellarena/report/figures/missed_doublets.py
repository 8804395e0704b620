"""The share of labelled doublets that each detector misses, by their size and by their parents' types."""

from collections.abc import Iterator

from cellarena.report.board import Board
from cellarena.report.drawing.marks import better_is_darker, heat_table
from cellarena.report.drawing.panel import Palette, Panel, finished
from cellarena.report.droplets import PARENT_CLASSES, SIZE_CLASSES, scored_captures
from cellarena.report.table import listed

_READING = (
    "Every method calls as many droplets as there are labelled doublets, with the first seed. A percentage is the "
    "share of such doublets that it then misses, pooled over the data sets; their number is in brackets."
)
_SIZE = "Size is a doublet's molecules against those of the median singlet."
_INFERRED = (
    "The data do not say which types a doublet joins, so that is inferred from its counts: it is mixed if a blend of "
    "two clusters explains it better than one does. Doublets of two similar types therefore pass for the same type."
)


def panels(board: Board, _: Palette) -> Iterator[Panel]:
    captures = list(scored_captures(board))
    is_inferred = any(capture.described.get("parents") == "inferred" for capture in captures)
    for title, classes, note in (
        ("By size", SIZE_CLASSES, _SIZE),
        (f"By parents ({'inferred' if is_inferred else 'known'})", PARENT_CLASSES, _INFERRED * is_inferred),
    ):
        known = [capture for capture in captures if classes[0] in capture.classes]
        methods = [m for m in known[0].scores if all(m in own.scores for own in known)] if known else []
        if not methods:
            continue
        totals = {name: sum(own.classes[name].sum() for own in known) for name in classes}
        missed = {m: [own.missed(m) for own in known] for m in methods}
        values = [
            [
                float(
                    sum(lost[own.classes[name]].sum() for own, lost in zip(known, missed[m], strict=True))
                    / total
                )
                if total
                else None
                for name, total in totals.items()
            ]
            for m in methods
        ]
        texts = {
            (r, c): f"{v:.0%}" for r, row in enumerate(values) for c, v in enumerate(row) if v is not None
        }
        columns = [f"{name} ({total:,})" for name, total in totals.items()]
        colours, ends = better_is_darker([0, 1], -1), ("none missed", "all missed")
        unknown = [capture.name for capture in captures if classes[0] not in capture.classes]
        yield finished(
            heat_table(values, methods, columns, title, colours, texts=texts, key=ends),
            f"Missed doublets {title.lower()}",
            _READING,
            note,
            f"The panel {title.lower()} leaves out {listed(unknown)}, where that is unknown."
            if unknown
            else "",
        )
