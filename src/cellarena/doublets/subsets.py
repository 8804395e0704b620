"""Parts of a capture: random batches whose answers are pooled again, and random subsets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cellarena.base.arrays import Ints
from cellarena.doublets.capture import Capture
from cellarena.numerics.matrix import take_genes
from cellarena.plugins.outputs import Detection


def subset(capture: Capture, droplets: Ints, genes: Ints | None = None) -> Capture:
    """It keeps the expected rate, which follows from how the whole capture was loaded."""
    counts, names = capture.counts[droplets], capture.given.genes
    if genes is not None:
        counts, names = take_genes(counts, genes), names[np.sort(genes)]
    return Capture(replace(capture.given, counts=counts, genes=names), capture.is_doublet[droplets])


def random_subset(capture: Capture, share: float, *, seed: int) -> Capture:
    """That share of the droplets, and of the genes."""
    rng = np.random.default_rng(seed)
    return subset(capture, *(np.sort(rng.permutation(n)[: round(share * n)]) for n in capture.counts.shape))


def random_batches(droplets: int, batches: int, *, seed: int) -> list[Ints]:
    return [
        np.sort(rows) for rows in np.array_split(np.random.default_rng(seed).permutation(droplets), batches)
    ]


def pooled(parts: Sequence[Detection], batches: Sequence[Ints]) -> Detection:
    """The batches' scores and calls as they are, back in the capture's order."""
    back = np.argsort(np.concatenate(batches))

    def joined(values: list[np.ndarray | None]) -> np.ndarray | None:
        present = [part for part in values if part is not None]
        return np.concatenate(present)[back] if len(present) == len(values) else None

    return Detection(joined([part.scores for part in parts]), joined([part.calls for part in parts]))
