"""How far to trust a cell's own count over what was expected of it."""

import numpy as np

from cellarena.base.arrays import Floats
from cellarena.numerics.jit import kernel

# At the lowest, a gene keeps enough of its own noise to outweigh what it shares with others by chance.
_DISPERSIONS = np.geomspace(0.08, 40, 10).astype(np.float32)
_SMALLEST_MEAN = 1e-7


def posterior_means(counts: Floats, expected: Floats, least_odds: Floats | float = 0) -> Floats:
    """Cells × genes means of a gamma-Poisson model, in which a count has odds of dispersion × √expected.

    A count far above its expectation has higher odds, so that a rare cell keeps its markers. Each gene's
    dispersion is the one that best predicts each of its molecules from all the others. That score is the Poisson
    likelihood of new molecules, estimated without holding any out (Hudson 1978).
    """
    expected = np.maximum(expected, _SMALLEST_MEAN)
    roots = np.sqrt(expected)
    entries = np.flatnonzero(counts != 0)
    genes = entries % counts.shape[1]
    seen, seen_expected, seen_roots = (values.ravel()[entries] for values in (counts, expected, roots))
    others = np.maximum(seen - 1, 0)
    surprise, others_surprise = (
        0.1 * np.square(np.maximum(own - seen_expected - 1 - 2 * seen_roots, 0) / (1 + seen_roots))
        for own in (seen, others)
    )

    def mean(own: Floats, odds: Floats) -> Floats:
        return (seen_expected + odds * own) / (1 + odds)

    scores = np.empty((len(_DISPERSIONS), counts.shape[1]))
    for score, dispersion in zip(scores, _DISPERSIONS, strict=True):
        odds = dispersion * seen_roots
        hits = seen * np.log(mean(others, odds + others_surprise))
        hits -= mean(seen, odds + surprise) - seen_expected / (1 + odds)
        score[:] = np.bincount(genes, hits, len(score)) - _totals_if_unseen(expected, roots, dispersion)
    # Averaging by likelihood steadies the genes with few molecules.
    weights = np.exp(scores - scores.max(axis=0))
    odds = roots * np.exp(np.log(_DISPERSIONS) @ weights / weights.sum(axis=0)).astype(np.float32)
    np.maximum(odds, least_odds, out=odds)
    at_entries = mean(seen, odds.ravel()[entries] + surprise)
    odds += 1
    expected /= odds
    expected.flat[entries] = at_entries
    expected[:, np.bincount(genes, minlength=counts.shape[1]) == 0] = 0
    return expected


@kernel
def _totals_if_unseen(expected: Floats, roots: Floats, dispersion: np.float32) -> Floats:
    totals = np.zeros(expected.shape[1])
    for cell in range(len(expected)):
        for gene in range(len(totals)):
            totals[gene] += expected[cell, gene] / (np.float32(1) + dispersion * roots[cell, gene])
    return totals
