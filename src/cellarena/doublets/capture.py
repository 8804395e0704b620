"""One capture of droplets: what a detector may see, and the truth kept from it."""

from dataclasses import dataclass

import numpy as np

from cellarena.base.arrays import Bools, Counts, Ints
from cellarena.base.hashing import Hashed


def expected_rate(droplets: int) -> float:
    """10x Genomics' rule of 0.8% doublets per 1,000 recovered droplets, held to 30%."""
    return min(0.008 * droplets / 1000, 0.3)


@dataclass(frozen=True, eq=False)
class Droplets(Hashed):
    counts: Counts
    genes: np.ndarray
    expected_rate: float
    rate_is_known: bool = False
    """Whether someone gave the rate. Otherwise it follows from the number of droplets, and may be far off."""

    @classmethod
    def of(cls, counts: Counts, genes: np.ndarray | None = None) -> "Droplets":
        names = np.char.add("gene", np.arange(counts.shape[1]).astype(str)) if genes is None else genes
        return cls(counts, names, expected_rate(counts.shape[0]))


@dataclass(frozen=True, eq=False)
class Capture(Hashed):
    given: Droplets
    is_doublet: Bools
    cell_type: Ints | None = None
    """In simulations; a doublet has its first parent's."""
    changed_genes: Bools | None = None

    @property
    def counts(self) -> Counts:
        return self.given.counts
