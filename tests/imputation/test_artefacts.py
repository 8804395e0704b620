import numpy as np
import pytest

from cellarena.imputation.artefacts import artefacts, correlated_pairs, plant
from cellarena.imputation.controls import pooled_at_random
from cellarena.imputation.observed import Imputed


def test_correlated_pairs_are_numpys_and_rounding_is_no_correlation():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(60, 30)) + 0.6 * rng.normal(size=(60, 1))).astype(np.float32)
    expected = np.mean(np.abs(np.corrcoef(values.T)[np.triu_indices(30, 1)]) > 0.3)
    assert correlated_pairs(values) == pytest.approx(expected)
    assert correlated_pairs(1 + 1e-7 * values) == 0


@pytest.mark.parametrize("design", ["two_samples", "one_type", "unnamed_samples"])
def test_the_counts_are_perfect_and_random_pools_fail_on_both_counts(tissue, design):
    case = plant(tissue, design, True, 100, 0)
    counts = case.given.counts.toarray()
    high, low = (counts[cells][:, case.changed_genes].mean() for cells in (case.spared, case.thinned))
    assert high / low == pytest.approx(4, rel=0.25)
    assert (case.given.samples is None) == (design == "unnamed_samples")
    unchanged = artefacts(Imputed(counts, "counts", case.given.size_factors), case)
    assert unchanged == pytest.approx({"correlated_pairs": 0, "fold_kept": 1}, abs=1e-3)
    pooled = artefacts(pooled_at_random(case), case)
    assert pooled["correlated_pairs"] > 0.3
    assert pooled["fold_kept"] < 0.4
