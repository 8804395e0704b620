"""The page that `detect --report` writes: a verdict on each capture, and then what it rests on."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from cellarena.api.capture_scoring import MAPPED_CELLS, Scored
from cellarena.api.doublet_summary import Verdict, enrichment_notes, verdict
from cellarena.api.outcome import Outcome
from cellarena.api.pages import BLUE, ORANGE, outcome_page
from cellarena.base.arrays import Bools, Floats
from cellarena.base.text import counted
from cellarena.report.drawing.marks import method_rows, scale
from cellarena.report.drawing.panel import INK, Panel, finished, house_style, new_axes
from cellarena.report.html.page import Block, Folded, Plate, Remark

_TERMS = (
    "A doublet is a droplet that caught two cells. Every cell gets a score, and those from a threshold on are "
    "called doublets. The rate is the share of doublets in a capture; the calls can be fewer, since two cells of "
    "one type look much like one. Where the rate is assumed, trust the order of the scores more "
    "than the number of calls."
)
_CAPTURE = (
    "Called doublets are orange, and the other cells blue. The scores should fall into a large group of low ones "
    "and a small group of high ones. Doublets tend to have more counts and more genes than other cells. The maps "
    f"(UMAP) place up to {MAPPED_CELLS:,} cells by their expression; doublets tend to lie between the types."
)
_RATES = "Bars give the share of cells that are called doublets, and black marks the expected rate."
_ORIGINS = (
    "Pairs: the two types that each call is best explained by. Clusters: the share of each cluster's cells that are "
    "called."
)
_ENRICHED = (
    " Orange marks those that surely hold far more doublets than chance gives. Such a cluster may be made of "
    "doublets, and such a pair may be cells that stick together."
)
_NO_LABELS = (
    "To see which cell types the doublets are made of, name a column of types or clusters with --label-key."
)
_COLUMNS = {
    "summary": "Rates are shares of a capture's cells, from 0 to 1. The threshold is the lowest score that is called.",
    "clusters": "By chance is the number of calls to expect if cells met at random. An enriched cluster surely has "
    "over twice the odds of that.",
    "pairs": "Clearly mixed are the calls that plainly hold both types. By chance is the number of those to expect if "
    "cells met at random. An enriched pair surely has over twice the odds of that.",
    "agreement": "Jaccard is the share of the cells that either method calls which both call. The rank correlation "
    "compares the orders of their scores. Both are 1 where the methods agree fully.",
}
_SCORE_COLOURS = LinearSegmentedColormap.from_list("scores", ["#c5d3e0", "#e69f00", ORANGE, "#4a0d00"])
_PALE = "#8fbcd9"
_VERDICTS_IN_VIEW, _FIGURES_IN_VIEW, _MOST_BARS, _MOST_CAPTURES = 12, 2, 15, 100


def doublet_page(outcome: Outcome, found: Mapping[str, Scored]) -> str:
    verdicts = {name: verdict(scored) for name, scored in found.items()}
    names = sorted(found, key=lambda name: not verdicts[name].flags)
    remarks = [_remark(name if len(found) > 1 else "", verdicts[name]) for name in names]
    blocks: list[Block] = [
        *remarks[:_VERDICTS_IN_VIEW],
        Folded("The other captures' verdicts", remarks[_VERDICTS_IN_VIEW:]),
    ]
    if "pairs" in outcome.tables:
        blocks += map(Remark, enrichment_notes(outcome.tables["clusters"], outcome.tables["pairs"]))
    else:
        blocks.append(Remark(_NO_LABELS))
    blocks.append(Remark(_TERMS))
    with house_style():
        if len(found) > 1:
            blocks.append(Plate("Calls by capture", [_rate_panel(outcome.summary)], _RATES))
        if "pairs" in outcome.tables:
            panels = list(_origin_panels(outcome.tables["pairs"], outcome.tables["clusters"]))
            is_enriched = any(outcome.tables[name]["enriched"].any() for name in ("pairs", "clusters"))
            blocks.append(Plate("Parent types", panels, _ORIGINS + _ENRICHED * is_enriched))
        plates = [
            Plate(f"Capture {name}" if len(found) > 1 else "Scores and calls", panels, _CAPTURE)
            for name in names
            if (panels := list(_capture_panels(found[name])))
        ]
    blocks += plates[:_FIGURES_IN_VIEW]
    blocks += [Folded(plate.title, [plate]) for plate in plates[_FIGURES_IN_VIEW:]]
    if len(plates) < sum(np.isfinite(scored.screened.scores).any() for scored in found.values()):
        blocks.append(Remark(f"Only the {len(plates)} largest captures are drawn."))
    return outcome_page("Doublets", outcome, _lead(outcome.summary, verdicts), blocks, _COLUMNS)


def _lead(summary: pd.DataFrame, verdicts: Mapping[str, Verdict]) -> str:
    flagged = sum(bool(own.flags) for own in verdicts.values())
    if len(verdicts) == 1:
        return "Check this capture before you use its calls." if flagged else "Nothing unusual was found."
    calls, cells = summary["calls"].sum(), summary["cells"].sum()
    judged = f"Check {flagged} of the" if flagged else "Nothing unusual was found in the"
    return (
        f"{judged} {counted(len(verdicts), 'capture')}. "
        f"In all, {calls:,} of {cells:,} cells ({calls / cells:.1%}) are called doublets."
    )


def _remark(capture: str, own: Verdict) -> Remark:
    opening = f"{capture}: {own.words.lower()}." if capture else f"{own.words}."
    return Remark(
        " ".join(filter(None, (opening, *own.flags, own.finding))), "alarm" if own.flags else "fine"
    )


def _rate_panel(summary: pd.DataFrame) -> Panel:
    shown = summary[:_MOST_CAPTURES]
    title = f"The first {len(shown)} captures" * (len(shown) < len(summary))
    axes, rows = method_rows(list(shown["capture"]), title, "% of the cells", width=200), range(len(shown))
    axes.barh(rows, 100 * shown["calls"] / shown["cells"], 0.68, color=ORANGE)
    axes.plot(100 * shown["expected_rate"], rows, "|", color=INK, markersize=11, markeredgewidth=1.6)
    return finished(axes, "Calls and expected rate of each capture")


def _origin_panels(pairs: pd.DataFrame, clusters: pd.DataFrame) -> Iterator[Panel]:
    clusters = clusters.assign(percent=100 * clusters["calls"] / clusters["cells"].clip(lower=1))
    for table, kind, column, quantity in (
        (pairs, "pair", "calls", "calls"),
        (clusters, "cluster", "percent", "% called doublets"),
    ):
        if len(shown := table[table["enriched"] | (table.index < _MOST_BARS)]):
            title = f"{kind.capitalize()}s" + f" ({len(shown)} of {len(table)})" * (len(shown) < len(table))
            axes = method_rows(list(shown[kind]), title, quantity, width=170)
            axes.barh(
                range(len(shown)), shown[column], 0.68, color=np.where(shown["enriched"], ORANGE, _PALE)
            )
            yield finished(axes, f"Doublets by {kind}")


def _capture_panels(scored: Scored) -> Iterator[Panel]:
    if scored.places is None or scored.mapped is None:
        return
    own, sample = scored.screened, scored.mapped
    yield _histogram_panel(own.scores, own.calls)
    yield _call_panel(scored.sizes, own.calls, "Counts by call", "counts in a cell")
    yield _call_panel(scored.genes.astype(float), own.calls, "Genes by call", "genes in a cell")
    axes = _map_axes(
        "Map by call", scored.places, own.calls[sample], np.where(own.calls[sample], ORANGE, _PALE)
    )
    yield finished(axes, "Map of the cells, coloured by call")
    axes = _map_axes("Map by score", scored.places, own.scores[sample], own.scores[sample])
    axes.figure.colorbar(
        axes.collections[0], axes.inset_axes((1.03, 0.25, 0.025, 0.5)), label="doublet score"
    )
    yield finished(axes, "Map of the cells, coloured by doublet score")


def _histogram_panel(scores: Floats, calls: Bools) -> Panel:
    scored = np.isfinite(scores)
    axes = new_axes(200, 130, "Scores")
    parts = [scores[scored & ~calls], scores[scored & calls]]
    axes.hist(parts, 40, histtype="stepfilled", stacked=True, log=True, color=[BLUE, ORANGE])
    if len(parts[1]):
        threshold = parts[1].min()
        axes.axvline(threshold, color=INK, lw=1, ls="--")
        side = 1 if threshold < np.mean(axes.get_xlim()) else -1
        axes.annotate(
            f"threshold {threshold:.3g}",
            (threshold, 0.93),
            (5 * side, 0),
            axes.get_xaxis_transform(),
            "offset points",
            ha="left" if side > 0 else "right",
        )
    axes.set(xlabel="doublet score", ylabel="cells", ylim=(0.7, None))
    scale(axes, "x", grid=False)
    scale(axes, "y", log=True)
    return finished(axes, "Histogram of doublet scores")


def _call_panel(values: Floats, calls: Bools, title: str, quantity: str) -> Panel:
    """Each group's own distribution, since the calls are too few to show beside the others."""
    axes, filled = new_axes(200, 130, title), values > 0
    edges = np.geomspace(values[filled].min(), 1.01 * values.max(), 31)
    for group, colour, name in ((~calls, BLUE, "not called"), (calls, ORANGE, "called")):
        if len(own := values[group & filled]):
            shares = 100 * np.histogram(own, edges)[0] / len(own)
            text = f"{name}: median {np.median(own):,.0f}"
            axes.stairs(shares, edges, fill=True, color=colour, alpha=0.55, lw=0, label=text)
    axes.set(xlabel=quantity, ylabel="% of the group", xscale="log", ylim=(0, 1.35 * axes.get_ylim()[1]))
    axes.legend(loc="upper left", borderaxespad=0, handlelength=1, labelspacing=0.2)
    scale(axes, "x", log=True, grid=False)
    scale(axes, "y", grid=False)
    return finished(axes, title)


def _map_axes(title: str, places: Floats, height: np.ndarray, colours: np.ndarray) -> Axes:
    """The cells of greatest `height` lie on top."""
    is_scale = colours.dtype.kind == "f"
    axes = new_axes(230, 200, title, left=16, right=58 if is_scale else 16, bottom=11)
    order, size = np.argsort(height, kind="stable"), float(np.clip(9000 / len(places), 3, 16))
    axes.set_axis_off()
    palette = _SCORE_COLOURS if is_scale else None
    axes.scatter(
        places[order, 0], places[order, 1], s=size, c=colours[order], cmap=palette, lw=0, rasterized=True
    )
    return axes
