from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_matrix, csr_matrix

from cellarena import NotApplicable, imputer
from cellarena.base.arrays import Counts, Floats, Ints
from cellarena.imputation.observed import CountSource, Observed, all_genes
from cellarena.numerics.jit import kernel
from cellarena.numerics.matrix import library_sizes
from cellarena.numerics.simd import LANES, aligned_empty
from cellarena.numerics.threads import spans

from .._design import DESIGN_DATA
from .neighbourhood import Walk
from .posterior import to_posterior_means
from .samples import Samples
from .structure import Half, find_components


@dataclass(frozen=True, eq=False)
class Model:
    """All that the genes share. Its cells are in the walk's order.

    Genes are denoised 32 at a time, one in each lane of the processor's registers. The lanes never mix, so a
    gene's values do not depend on the genes beside it.
    """

    walk: Walk
    half_of_gene: Ints
    halves: list[Half]
    samples: Samples | None

    def __call__(self, counts: csc_matrix, genes: Ints) -> Floats:
        by_gene = csr_matrix(
            (counts.data, self.walk.places[counts.indices], counts.indptr), counts.shape[::-1]
        )
        trust, groups = np.empty(len(genes), np.float32), []
        for number, half in enumerate(self.halves):
            own = np.flatnonzero(self.half_of_gene[genes] == number)
            trust[own] = half.trust(by_gene[own])
            own = own[np.argsort(trust[own] == 0, kind="stable")]  # a group of flat genes needs no walk
            groups += [(own[span], half) for span in spans(len(own), LANES)]
        tables, lanes = aligned_empty(len(groups) + 3, counts.shape[0], LANES), np.empty(len(genes), np.int64)
        for index, (own, half) in enumerate(groups):
            self._denoise(by_gene[own], trust[own], half, tables[index], tables[-3:])
            lanes[own] = index * tables[0].size + np.arange(len(own))
        values = np.empty(counts.shape, np.float32)
        _collect(tables.ravel(), lanes, self.walk.order, values)
        return values

    def _denoise(self, by_gene: Counts, trust: Floats, half: Half, expected: Floats, scratch: Floats) -> None:
        counts, padding = scratch[0], (0, LANES - len(trust))
        trust, totals = np.pad(trust, padding), np.pad(library_sizes(by_gene), padding)
        counts.fill(0)
        _scatter(by_gene.indptr, by_gene.indices, by_gene.data, counts)
        self.walk.expect(counts, totals, trust, expected, scratch[1:])
        if trust.any():
            half.add_gradients(expected, counts, trust > 0, scratch[1])
        least_odds = self.samples.restore(expected, counts) if self.samples else 0.0
        to_posterior_means(by_gene, expected, least_odds)


def fit(cells: CountSource, *, seed: int, neighbours: int, components: int) -> Model:
    if cells.shape[0] < 3:
        raise NotApplicable("needs at least 3 cells")
    scores, half_of_gene, of_other_half = find_components(cells, components, seed)
    walk = Walk(scores, cells.size_factors, neighbours)
    samples = None
    if cells.samples is not None and cells.samples.any():
        samples = Samples(cells.samples[walk.order], scores[walk.order], seed)
    return Model(walk, half_of_gene, [Half(own[walk.order], walk.sizes) for own in of_other_half], samples)


@imputer(
    returns="counts",
    grid={"neighbours": [10, 15, 30], "components": [15, 30, 50]},
    cost=0.8,
    designed_on=DESIGN_DATA,
    keeps_samples=True,
    by_gene=fit,
)
def distil(observed: Observed, *, seed: int, neighbours: int = 15, components: int = 30) -> Floats:
    """Our own: each count shrunk to what similar cells of its sample have, as far as its gene's noise warrants."""
    return all_genes(fit(observed, seed=seed, neighbours=neighbours, components=components), observed)


@kernel
def _scatter(starts: Ints, cells: Ints, values: Floats, table: Floats) -> None:
    for gene in range(len(starts) - 1):
        for entry in range(np.uint64(starts[gene]), np.uint64(starts[gene + 1])):
            table[np.uint32(cells[entry]), gene] = values[entry]


@kernel
def _collect(tables: Floats, lanes: Ints, rows: Ints, values: Floats) -> None:
    for cell in range(len(rows)):
        row = values[rows[cell]]
        for gene in range(len(lanes)):
            row[gene] = tables[np.uint64(lanes[gene] + cell * LANES)]
