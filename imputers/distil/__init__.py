import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee

from cellarena import NotApplicable, imputer
from cellarena.base.arrays import Floats, Ints
from cellarena.imputation.observed import Observed
from cellarena.numerics.jit import kernel
from cellarena.numerics.normalise import scale_rows
from cellarena.numerics.threads import in_parallel, spans

from .._design import DESIGN_DATA
from .neighbourhood import embedding, random_walk, smoothed
from .posterior import posterior_means
from .samples import Samples
from .structure import Half, halves, with_gradients

_GENES_PER_BLOCK = 64


@imputer(
    returns="counts",
    grid={"neighbours": [10, 15, 30], "components": [15, 30, 50]},
    cost=0.8,
    designed_on=DESIGN_DATA,
)
def distil(observed: Observed, *, seed: int, neighbours: int = 15, components: int = 30) -> Floats:
    """Each count shrunk to what similar cells of its sample have, as far as its gene's noise warrants."""
    counts, sizes = observed.counts, observed.size_factors
    if counts.shape[0] < 3 or counts.nnz == 0:
        raise NotApplicable("needs at least 3 cells, and some counts")
    roots = scale_rows(counts, 1, sizes)
    np.sqrt(roots.data, out=roots.data)
    scores, judged = embedding(roots, components, seed), halves(counts, roots, sizes, components, seed)
    del roots
    walk = random_walk(scores, neighbours)
    # With neighbours side by side, a step's rows stay in the processor's cache however many cells there are.
    order = reverse_cuthill_mckee(walk, symmetric_mode=True)
    walk, sizes, samples = walk[order][:, order], sizes[order], None
    if observed.samples is not None and observed.samples.any():
        samples = Samples(observed.samples[order], scores[order], seed)
    by_gene, denoised = counts[order].tocsc(), np.empty(counts.shape, np.float32)

    def denoise(part: Half) -> None:
        block = by_gene[:, part.genes].toarray(order="C")
        expected = np.outer(sizes / sizes.sum(), block.sum(axis=0))
        if part.trust.any():
            expected = expected * (1 - part.trust) + smoothed(walk, block, sizes) * part.trust
            expected = with_gradients(expected, block, part.axes)
        expected, least_odds = samples.restored(expected, block) if samples else (expected, 0.0)
        _place(posterior_means(block, expected, least_odds), order, part.genes, denoised)

    in_parallel(denoise, [block for half in judged for block in _blocks(half, order)])
    return denoised


def _blocks(half: Half, order: Ints) -> list[Half]:
    """Flat genes get blocks of their own, which need no walk."""
    axes, kinds = half.axes[order], (np.flatnonzero(half.trust > 0), np.flatnonzero(half.trust == 0))
    chosen = [kind[span] for kind in kinds for span in spans(len(kind), _GENES_PER_BLOCK)]
    return [Half(half.genes[own], half.trust[own], axes) for own in chosen]


@kernel
def _place(block: Floats, rows: Ints, columns: Ints, matrix: Floats) -> None:
    for row in range(len(rows)):
        for column in range(len(columns)):
            matrix[rows[row], columns[column]] = block[row, column]
