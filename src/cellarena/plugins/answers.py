"""What every task does around a call: shuffle the rows, and check the array that comes back."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from cellarena.base.arrays import Counts, Ints
from cellarena.base.errors import MethodFailed
from cellarena.base.hashing import digest
from cellarena.numerics.matrix import genes_detected, library_sizes


def row_order(count: int, *matrices: Counts | None) -> Ints:
    """Files are often sorted by label, so a method gets their rows in this order instead.

    The seed is a hash of the matrices' row totals in the file's order, so only one who knows that order can
    undo the shuffle. Totals, unlike the counts, stay the same when a merge adds or reorders genes.
    """
    totals = [(library_sizes(m), genes_detected(m).astype(np.int64)) for m in matrices if m is not None]
    return np.random.default_rng(int(digest(totals), 16)).permutation(count)


def checked_array(values: Any, what: str, shape: tuple[int, ...]) -> np.ndarray:
    """Finite numbers with a row for each cell. `what` names them in a refusal."""
    array = values.toarray() if issparse(values) else np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise MethodFailed(f"returned {what} that are not an array of numbers, but {type(values).__name__}")
    if array.shape not in (shape, (*shape, 1)):  # SciPy's row sums are columns
        fault = "length" if len(shape) == 1 else "shape"
        raise MethodFailed(f"returned {what} of the wrong {fault}: shape {array.shape} instead of {shape}")
    if bad := np.count_nonzero(~np.isfinite(array).reshape(len(array), -1).all(axis=1)):
        raise MethodFailed(f"returned {what} that are NaN or infinite for {bad} of {len(array)} cells")
    return array.reshape(shape)
