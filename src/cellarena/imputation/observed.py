"""What an imputer is given, and the form that its answer takes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cellarena.base.arrays import Counts, Floats, Ints
from cellarena.base.hashing import Hashed
from cellarena.numerics.normalise import log_normalise

COUNTS_PER_UNIT = 1e4
"""The library size of a cell whose size factor is 1."""


@dataclass(frozen=True, eq=False)
class Observed(Hashed):
    counts: Counts
    log_values: Counts
    """ln(1 + count / size factor), with the same entries as `counts`."""
    size_factors: Floats
    """Each cell's total count over all genes, before any masking, divided by 10,000."""
    samples: Ints | None = None
    """Each cell's sample, numbered from 0, where several are known. Differences between them are signal."""

    @classmethod
    def of(cls, counts: Counts, size_factors: Floats, samples: Ints | None = None) -> "Observed":
        size_factors = np.asarray(size_factors, np.float32)
        return cls(counts, log_normalise(counts, 1, sizes=size_factors), size_factors, samples)


@dataclass(frozen=True, eq=False)
class Imputed:
    """A dense cells × genes answer, on the scale that its method declared."""

    values: Floats
    scale: Literal["counts", "log"]
    size_factors: Floats

    def as_log(self) -> Floats:
        if self.scale == "log":
            return self.values
        scaled = np.maximum(self.values, 0)
        scaled /= self.size_factors[:, None]
        return np.log1p(scaled, out=scaled)

    def as_counts(self) -> Floats:
        """Never negative, and never infinite."""
        if self.scale == "counts":
            return np.maximum(self.values, 0)
        counts = np.expm1(np.clip(self.values, 0, 50))
        counts *= self.size_factors[:, None]
        return counts
