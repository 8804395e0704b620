import numpy as np

from cellarena import detector
from cellarena.base.arrays import Counts, Floats
from cellarena.numerics.matrix import genes_detected, library_sizes


@detector(role="baseline", cost=0)
def ngene_at_size(counts: Counts, *, seed: int) -> Floats:
    """Genes detected at equal library size: a board that this wins has unrealistic singlets."""
    genes, trend = np.log1p(genes_detected(counts)), np.vander(np.log1p(library_sizes(counts)), 3)
    return genes - trend @ np.linalg.lstsq(trend, genes, rcond=None)[0]
