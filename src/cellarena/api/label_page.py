"""The page that `annotate --report` writes: a verdict on each type, and then what it rests on."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import Normalize

from cellarena.annotation.fit import SURE
from cellarena.annotation.labelling import HIGH_SCORE, LOW_SCORE
from cellarena.api.annotate import Findings
from cellarena.api.outcome import Outcome
from cellarena.api.pages import BLUE, ORANGE, outcome_page
from cellarena.base.text import counted
from cellarena.report.drawing.marks import heat_table, method_rows, scale
from cellarena.report.drawing.panel import INK, Panel, finished, house_style, new_axes
from cellarena.report.html.page import Block, Folded, Plate, Remark
from cellarena.report.table import shown

_TERMS = (
    "The query is the ATAC cells that were labelled, and the reference the RNA cells whose types they got. A "
    "cell's score is the method's probability that its label is right. A type's labels are confident if their "
    f"median score is {HIGH_SCORE} or more, doubtful if it is under {LOW_SCORE}, and uncertain in between. Scores "
    "are low where cells have few counts, and where the reference lacks their true type, has few cells of it or "
    "does not tell it from others. Take a doubtful label as a guess until marker genes bear it out."
)
_SCORES = (
    "In the first panel, a dot is a type's median score, its bar spans half of its cells, and its line 90%. "
    "The second panel counts all cells by their score."
)
_SHARES = (
    "Bars give each type's share of the query, and black marks its share of the reference. They differ for sorted "
    "cells, but should be alike for two samples of one tissue."
)
_MARKERS = (
    "Each row is the cells that got one label, and each column a type of the reference. A number is the correlation "
    "between the genes that are more open in those cells and the genes that the type expresses more. A row should "
    "peak on the diagonal; the labels were chosen by these genes, so even wrong ones give a faint diagonal."
)
_PARTS = {"query": "query's gene activity", "bridge": "RNA of the bridge (the cells with both RNA and ATAC)"}
_VERDICTS_IN_VIEW, _MOST_TYPES, _MOST_IN_HEAT_MAP = 15, 60, 20
_CONCERN = {"doubtful": 0, "uncertain": 1, "confident": 2}


def label_page(outcome: Outcome, findings: Findings) -> str:
    types = findings.types
    found, absent = types[types["cells"] > 0], types["type"][types["cells"] == 0]
    by_concern = found.sort_values("verdict", key=lambda words: words.map(_CONCERN), kind="stable")
    remarks = [_remark(own, found["cells"].sum()) for _, own in by_concern.iterrows()]
    blocks: list[Block] = [
        *_fit_remarks(findings),
        *remarks[:_VERDICTS_IN_VIEW],
        Folded("The other types' verdicts", remarks[_VERDICTS_IN_VIEW:]),
        *[Remark(f"Not found in the query: {', '.join(absent)}.")] * bool(len(absent)),
        Remark(_TERMS),
        Remark(_inputs(outcome.tables["inputs"])),
    ]
    with house_style():
        drawn = found[:_MOST_TYPES]
        caption = _SCORES + " Doubtful types are orange." * ("doubtful" in {*drawn["verdict"]})
        blocks.append(Plate("Scores", list(_score_panels(drawn, outcome.columns)), caption))
        blocks.append(Plate("Shares of the types", [_share_panel(types)], _SHARES))
        if findings.markers is not None and len(found) > 1:
            panel = _marker_panel(findings.markers, list(found["type"]))
            blocks.append(Plate("Marker genes of query and reference", [panel], _MARKERS))
    return outcome_page("Cell types", outcome, _lead(found, findings), blocks, {})


def _lead(found: pd.DataFrame, findings: Findings) -> str:
    labelled = f"{counted(int(found['cells'].sum()), 'cell')} got {counted(len(found), 'type')}"
    if findings.misfit:
        return f"Do not rely on these labels: the reference does not fit the query. {labelled}."
    if (unsure := found[found["verdict"] != "confident"]).empty:
        return f"{labelled}, and the labels of each are confident."
    share = unsure["cells"].sum() / found["cells"].sum()
    return f"{labelled}. Check the labels of {counted(len(unsure), 'type')}, with {share:.0%} of the cells."


def _remark(own: pd.Series, cells: int) -> Remark:
    text = (
        f"{own['type']}: {own['verdict']}. {counted(own['cells'], 'cell')} ({own['cells'] / cells:.1%}), with a "
        f"median score of {shown(own['median_score'])}. {own['remark']}"
    )
    return Remark(text.strip(), "fine" if own["verdict"] == "confident" and not own["remark"] else "alarm")


def _fit_remarks(findings: Findings) -> Iterator[Remark]:
    if findings.misfit:
        yield Remark(f"The reference does not fit the query: {findings.misfit}.", "alarm")
        return
    for part, fit in findings.fits.items():
        words = "well" if fit.is_clear else "only weakly"
        evidence = (
            f"Its types show among these cells with a strength of {max(fit.contrast, 0):.1f}, where 0 is chance and "
            f"over {SURE} is clear. The genes' overall levels in the two correlate at {fit.level:.2f}."
        )
        if fit.is_clear and fit.contrast <= SURE:
            evidence = f"Taken together, the cells resemble one of its types, with a correlation of {fit.profile:.2f}."
        yield Remark(
            f"The reference fits the {_PARTS[part]} {words}. {evidence}", "fine" if fit.is_clear else "alarm"
        )


def _inputs(inputs: pd.DataFrame) -> str:
    def named(role: str, source: str, layer: str, size: str) -> str:
        details = ", ".join(filter(None, (layer and f"layer {layer}", size)))
        return f"{role[0].upper()}{role[1:]}: {source}{details and f' ({details})'}."

    return " ".join(named(*row) for row in inputs.to_numpy())


def _score_panels(types: pd.DataFrame, columns: pd.DataFrame) -> Iterator[Panel]:
    scores = columns.groupby("predicted_label", observed=True)["prediction_score"]
    spread = scores.quantile(np.array([0.05, 0.25, 0.5, 0.75, 0.95])).unstack().loc[list(types["type"])]
    low, first, median, third, high = spread.to_numpy().T
    title = "By type" if len(types) == scores.ngroups else f"The {len(types)} commonest types"
    axes, rows = method_rows(list(types["type"]), title, "score", width=190), range(len(types))
    colours = np.where(types["verdict"] == "doubtful", ORANGE, BLUE).tolist()
    axes.hlines(rows, low, high, colours, lw=0.8)
    axes.hlines(rows, first, third, colours, lw=8, alpha=0.35)
    axes.scatter(median, rows, 22, colours, zorder=3)
    axes.set_xlim(0, 1.02)
    yield finished(axes, "Scores by type")
    axes = new_axes(190, 130, "All cells")
    axes.hist(columns["prediction_score"].dropna(), 25, range=(0, 1), color=BLUE, histtype="stepfilled")
    axes.set(xlabel="score", ylabel="cells")
    scale(axes, "y")
    yield finished(axes, "Histogram of the scores")


def _share_panel(types: pd.DataFrame) -> Panel:
    query, reference = (
        (100 * types[name] / types[name].sum())[:_MOST_TYPES] for name in ("cells", "reference_cells")
    )
    title = f"The {_MOST_TYPES} commonest types" * (len(types) > _MOST_TYPES)
    axes, rows = (
        method_rows(list(types["type"][:_MOST_TYPES]), title, "% of the cells", width=190),
        range(len(query)),
    )
    axes.barh(rows, query, 0.68, color="#8fbcd9")
    axes.plot(reference, rows, "|", color=INK, markersize=11, markeredgewidth=1.6)
    return finished(axes, "Each type's share of the query and of the reference")


def _marker_panel(markers: pd.DataFrame, types: list[str]) -> Panel:
    shown = types[:_MOST_IN_HEAT_MAP]
    values = markers.loc[shown, shown].fillna(0).to_numpy()
    top = max(np.ceil(10 * abs(values).max()) / 10, 0.1)
    axes = heat_table(
        values.tolist(),
        shown,
        shown,
        f"The {len(shown)} commonest types" * (len(shown) < len(types)),
        (colormaps["RdBu"], Normalize(-top, top)),
        texts={place: f"{value:z.2f}" for place, value in np.ndenumerate(values)},
        heading="type of the reference",
        key=(f"unlike, {-top:.1f}", f"{top:.1f}, alike"),
    )
    return finished(axes, "Agreement of each label's gene activity with each type's markers")
