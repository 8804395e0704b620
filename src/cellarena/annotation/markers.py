"""The genes that tell the reference's types apart."""

import numpy as np

from cellarena.base.arrays import Counts, Floats, Ints
from cellarena.numerics.matrix import gene_moments, top_genes
from cellarena.numerics.products import transposed_times


def discriminating_genes(values: Counts, memberships: Floats, n: int) -> Ints:
    """The top of a one-way ANOVA. Its F rises with the share of variance that lies between types."""
    mean, variance = gene_moments(values)
    sizes = memberships.sum(axis=0)
    between = np.square(transposed_times(values, memberships) / sizes - mean[:, None]) @ sizes
    return top_genes(np.divide(between, variance, out=np.zeros(len(mean)), where=variance > 0), n)


def enrichment(counts: Floats) -> Floats:
    """From genes × types counts, the log of a type's expression over that of all types together."""
    expected = counts.sum(axis=1, keepdims=True) * counts.sum(axis=0) / max(counts.sum(), 1)
    return np.log((counts + 1) / (expected + 1))
