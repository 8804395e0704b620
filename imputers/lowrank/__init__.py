import numpy as np

from cellarena import imputer
from cellarena.base.arrays import Floats
from cellarena.imputation.observed import Observed
from cellarena.numerics.threads import spans

from .._design import DESIGN_DATA
from .._filling import above_one_count, keep_observed
from .model import factorise


@imputer(
    returns="log",
    grid={"sweeps": [3, 6, 12]},
    cost=0.15,
    designed_on=DESIGN_DATA,
)
def lowrank(observed: Observed, *, seed: int, sweeps: int = 6) -> Floats:
    """Our own: what a zero would be had it been detected: the value of one count plus a Bayesian low-rank excess."""
    one_count, excess = above_one_count(observed)
    cells, genes = factorise(excess, np.log(observed.size_factors), sweeps=sweeps, seed=seed)
    filled = np.empty(excess.shape, np.float32)
    for rows in spans(len(filled), 32):  # a block stays in the cache through all five passes
        block = np.matmul(cells[rows], genes.T, out=filled[rows])
        np.exp(np.minimum(block, 30, out=block), out=block)
        block += 1
        np.log(block, out=block)
        block += one_count[rows, None]
    return keep_observed(filled, observed.log_values)
