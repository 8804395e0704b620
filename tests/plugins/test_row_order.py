"""A plugin that calls the harness's own shuffle must not get the file's order back."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from cellarena.numerics.matrix import library_sizes
from cellarena.plugins.answers import row_order
from cellarena.plugins.tasks import task_of


def with_numbered_rows(given, part):
    """Each row's total is its number, from 1."""
    shape = getattr(given, part).shape
    rows = np.arange(shape[0])
    return replace(given, **{part: sparse.csr_matrix((rows + 1, (rows, rows % shape[1])), shape, np.float32)})


def seen(kind, given, part):
    argument = task_of(kind).present(given).argument
    return argument if sparse.issparse(argument) else getattr(argument, part)


@pytest.mark.parametrize(
    ("kind", "part"),
    [("detector", "counts"), ("imputer", "counts"), ("annotator", "activity"), ("annotator", "reference")],
)
def test_the_shuffle_cannot_be_replayed_on_an_input_of_the_same_shape(kind, part):
    given = task_of(kind).example()
    replayed = library_sizes(seen(kind, with_numbered_rows(given, part), part)).argsort()
    shown, original = seen(kind, given, part), library_sizes(getattr(given, part))
    for guess in (replayed, row_order(len(original), shown).argsort()):
        assert np.mean(library_sizes(shown)[guess] == original) < 0.1


def test_the_order_is_the_same_when_genes_are_added_or_reordered(capture):
    counts = capture.counts
    merged = sparse.hstack([sparse.csr_matrix((counts.shape[0], 7)), counts[:, ::-1]], "csr", np.float32)
    merged.indptr, merged.indices = merged.indptr.astype(np.int64), merged.indices.astype(np.int64)
    np.testing.assert_array_equal(*(row_order(counts.shape[0], matrix) for matrix in (merged, counts)))
