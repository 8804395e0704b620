"""A quick simulator of cell types with unequal shares and sizes, for tests and for runs without data."""

import numpy as np
from scipy.sparse import csr_matrix, vstack

from cellarena.data.simulate.population import Population
from cellarena.numerics.threads import spans

_TABLE = 1 << 17
_BURST_STOP = 0.8


def simulate_mixture(
    *,
    cells: int,
    genes: int = 4000,
    types: int = 5,
    depth: float = 2000,
    contrast: float = 1.0,
    drift: float = 0.4,
    seed: int,
) -> Population:
    """Each cell draws bursts of molecules from its own blend of two states of its type.

    `depth` is the typical library size. `contrast` is the standard deviation of the log fold changes that a
    tenth of the genes have in each type, and `drift` that in each state.
    """
    rng = np.random.default_rng(seed)

    def changes(shape: tuple[int, ...], spread: float) -> np.ndarray:
        return rng.normal(0, spread, shape) * (rng.random(shape) < 0.1)

    log_rates = (
        rng.normal(0, 1.8, genes) + changes((types, 1, genes), contrast) + changes((types, 2, genes), drift)
    )
    cumulative = np.exp(log_rates).reshape(2 * types, genes).cumsum(axis=1)
    # A table of each state's quantiles turns drawing a molecule into one look-up.
    quantiles = (np.arange(_TABLE) + 0.5) / _TABLE
    table = np.concatenate([np.searchsorted(row, quantiles * row[-1]) for row in cumulative]).astype(np.int32)

    cell_type = rng.choice(types, cells, p=rng.dirichlet(np.full(types, 4.0)))
    size = depth * rng.lognormal(0, 0.2, types)[cell_type] * rng.lognormal(0, 0.3, cells)
    blend = rng.random(cells)
    bursts = rng.poisson(_BURST_STOP * size[:, None] * np.column_stack([blend, 1 - blend]))
    blocks = []
    for rows in spans(cells, 64):
        drawn = bursts[rows].ravel()
        states = (2 * cell_type[rows, None] + np.arange(2)).ravel()
        gene = table[np.repeat(states * _TABLE, drawn) + rng.integers(_TABLE, size=drawn.sum())]
        entry = np.repeat(np.arange(len(drawn)) // 2 * genes, drawn) + gene
        dense = np.bincount(entry, rng.geometric(_BURST_STOP, len(entry)), len(drawn) // 2 * genes)
        filled = np.flatnonzero(dense > 0)
        indptr = np.searchsorted(filled, np.arange(0, len(dense) + 1, genes))
        parts = dense[filled].astype(np.float32), (filled % genes).astype(np.int32), indptr.astype(np.int32)
        blocks.append(csr_matrix(parts, shape=(len(indptr) - 1, genes)))
    return Population(vstack(blocks, format="csr"), cell_type)
