"""The chance that a cell is of a type that the reference lacks.

Such cells form a cluster of their own, which the nearest type adopts and then recognises with confidence. So only
the reference's expression can judge them, and nothing learnt from the query's labels.
"""

import numpy as np
from scipy.special import expit, softmax

from cellarena.base.arrays import Counts, Floats
from cellarena.numerics.products import times, transposed_times

from .markers import ActivityModel, Markers

# Each type may have an unlisted relative of this share, which weighs most against a rare type.
_RELATIVE_SHARE, _LEAST_DISSENT = 0.025, 0.1
_STRANGER_SUPPORT = 0.3
_CELL_SPREAD, _TYPE_SPREAD, _NOISE = 0.2, 0.25, 0.02
_CELL_WEIGHT, _TYPE_WEIGHT = 1.5, 2


def doubt(counts: Counts, genes: ActivityModel, types: Floats, shares: Floats) -> Floats:
    """For each cell, from its gene activity, its probabilities of the `types`, and their learnt `shares`."""
    prior = genes.prior  # a type that adopts strangers swells, so its share before the learning counts
    by_markers = softmax(genes.common.evidence(counts).log_ratio() + np.log(prior), axis=1)
    agreement = np.sum(types * by_markers, axis=1)
    labels = types.argmax(axis=1)
    support, depth, expected = _support(counts, genes.markers, genes.slope, shares)
    support = support[np.arange(len(labels)), labels]
    type_depth = np.bincount(labels, depth, len(shares)) + 1e-3
    type_support = np.bincount(labels, depth * support, len(shares)) / type_depth
    expected *= np.clip(np.median((type_support / expected)[labels]), 0.5, 1)
    of_type = np.maximum(_strangeness(type_support, expected, type_depth, _TYPE_SPREAD), 0)
    return expit(
        np.log(_RELATIVE_SHARE * (1 - agreement + _LEAST_DISSENT) ** 2 / np.minimum(shares, prior)[labels])
        + _CELL_WEIGHT * _strangeness(support, expected[labels], depth, _CELL_SPREAD)
        + _TYPE_WEIGHT * of_type[labels]
    )


def _support(counts: Counts, markers: Markers, slope: float, shares: Floats) -> tuple[Floats, Floats, Floats]:
    """Cells × types: how strongly a type expresses the genes that the cell has more of than other cells have.

    It is in standard deviations a count. Also the cells' counts, and the support expected in each type.
    """
    totals = transposed_times(counts, np.ones((counts.shape[0], 1))).astype(np.float64)
    damping = 1 / (1 + totals / counts.shape[0])
    weights, logs = totals * damping / max(np.sum(totals * damping), 1e-9), np.log1p(totals)
    expression = np.log1p(markers.level)[:, None] + markers.enrichment
    # A cell's quality moves its counts between strong and weak genes, which says nothing of its type.
    trend, roots = np.hstack([np.ones_like(logs), logs, logs**2]), np.sqrt(weights)
    expression -= trend @ np.linalg.lstsq(trend * roots, expression * roots, rcond=None)[0]
    expression /= np.linalg.norm(expression * roots, axis=0) + 1e-9
    rates = np.exp(slope * markers.enrichment)
    rates = weights * rates / (rates @ shares)[:, None]
    expected = np.sum(rates * expression, axis=0) / (rates.sum(axis=0) + 1e-9)
    depth = times(counts, damping) + 1e-3
    return times(counts, expression * damping) / depth, depth[:, 0], np.maximum(expected, 1e-3)


def _strangeness(support: Floats, expected: Floats, depth: Floats, spread: float) -> Floats:
    """The log likelihood ratio of a stranger, who has a fraction of the expected support, against a member."""
    support = np.minimum(support, expected)
    lead = (support - expected) ** 2 - (support - _STRANGER_SUPPORT * expected) ** 2
    return np.clip(lead / 2 / ((spread * expected) ** 2 + 1 / depth + _NOISE**2), -3, 8)
