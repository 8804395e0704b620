"""Agreement between a chosen set and a true one."""

from collections.abc import Collection

import numpy as np

from cellarena.base.arrays import Bools, Floats


def confusion(called: Bools, truth: Bools) -> dict[str, float]:
    """Precision, recall, true negative rate and F1. A ratio of nothing counts 0, so calling nothing never wins."""
    hits, calls, positives = int((called & truth).sum()), int(called.sum()), int(truth.sum())
    negatives = len(truth) - positives
    return {
        "precision": hits / max(calls, 1),
        "recall": hits / max(positives, 1),
        "tnr": (negatives - (calls - hits)) / max(negatives, 1),
        "f1": 2 * hits / max(calls + positives, 1),
    }


def jaccard(first: Collection[int], second: Collection[int]) -> float:
    """Intersection over union of two sets of indices; 1 if both are empty."""
    a, b = np.fromiter(first, np.int64), np.fromiter(second, np.int64)
    union = len(np.union1d(a, b))
    return len(np.intersect1d(a, b)) / union if union else 1.0


def calibration_error(probabilities: Floats, happened: Bools) -> float:
    """The mean gap between stated and observed shares, over ten equal bins of probability (Naeini et al. 2015)."""
    bins = np.minimum(10 * probabilities, 9).astype(int)
    return float(np.abs(np.bincount(bins, probabilities - happened)).sum() / len(bins))
