"""Each method's mean at each level of an axis, with the published values beside ours."""

import math
from collections.abc import Iterator

from cellarena.report.board import Board, mean, plugin_of
from cellarena.report.drawing.marks import better_is_darker, heat_table, key_ends, plain_methods
from cellarena.report.drawing.panel import Palette, Panel, finished
from cellarena.report.table import shown, spoken


def panels(
    board: Board, palette: Palette, *, metric: str, by: str = "dataset", published: str | None = None
) -> Iterator[Panel]:
    """`published` names the source of the experiment's published values."""
    experiment, levels = (
        board.experiment,
        [own for own in board.levels(by) if board.where({by: own}).measured(metric)],
    )
    parts = [board.where({by: level}) for level in levels]
    columns = [part.measured(metric) for part in parts]
    methods = [method for method in plain_methods(board) if any(method in column for column in columns)]
    if not methods:
        return
    values = [[mean(column.get(method, {})) for column in columns] for method in methods]
    published = None if board.simulated else published
    rivals = [row for method, row in zip(methods, values, strict=True) if not palette[method].dashes]
    rivals = rivals if len(rivals) > 1 else values  # a lone method has only the controls to be set against
    table = experiment.published.get(metric, {}) if published else {}
    datasets = [name for name in table if name != "methods"]
    known = [
        value for row in (*rivals, *map(table.get, datasets)) for value in row or () if value is not None
    ]
    colours = better_is_darker([value for value in known if not math.isnan(value)], experiment.sign(metric))
    texts = {}
    for column, (level, part) in enumerate(zip(levels, parts, strict=True)):
        failed = {record.method for record in part.records if record.status == "failed"}
        for row, method in enumerate(methods):
            value, theirs = values[row][column], experiment.published_value(metric, level, plugin_of(method))
            text = "failed" if value is None and method in failed else shown(value) + "*" * (method in failed)
            texts[row, column] = text + (f" ({theirs:.3f})" if published and theirs is not None else "")
    names = [str(level) if by == "dataset" else spoken(level) for level in levels]
    ends, written = key_ends(experiment, metric, colours[1]), "".join(texts.values())
    yield finished(
        heat_table(values, methods, names, spoken(metric), colours, texts=texts, key=ends),
        f"{metric} by {by}",
        f"Each number is a method's mean {spoken(metric)}, coloured as the key shows.",
        "A mean with * leaves out that method's failed runs." * ("*" in written),
        "A dash is no result." * ("-" in texts.values()),
        "In brackets is the published value for the same data set." * ("(" in written),
    )
    if table:
        cited = sorted(table["methods"], key=[*map(plugin_of, methods), *table["methods"]].index)
        theirs_by_set = [
            [experiment.published_value(metric, name, method) for name in datasets] for method in cited
        ]
        yield finished(
            heat_table(theirs_by_set, cited, datasets, f"Published {spoken(metric)}", colours, key=ends),
            f"Published {metric}",
            f"The second panel has the published values on all of their data sets. They are from {published}.",
        )
