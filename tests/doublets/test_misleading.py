import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve

from cellarena import Detection, NotApplicable
from cellarena.data.tissue import UNLABELLED, Tissue
from cellarena.doublets import misleading
from cellarena.doublets.metrics import calibration, false_calls
from cellarena.numerics.matrix import as_counts, library_sizes


@pytest.fixture(scope="module")
def two_types():
    """Each has one gene of its own, and the unlabelled cells a third."""
    kind = np.repeat([0, 1, UNLABELLED], [150, 200, 400])
    return Tissue(as_counts(1000 * np.eye(3)[kind]), kind)


def test_large_types_come_largest_first_and_without_the_unlabelled(two_types):
    assert [len(cells) for cells in misleading.large_types(two_types)] == [200, 150]
    with pytest.raises(NotApplicable, match="no cell type"):
        misleading.large_types(Tissue(two_types.counts, np.full(750, UNLABELLED)))


def test_a_continuum_is_even_along_its_line(two_types):
    counts = misleading.continuum(two_types, 4000, seed=0).counts.toarray()
    assert (counts[:, :2].sum(axis=1) == 1000).all()
    np.testing.assert_allclose(np.quantile(counts[:, 0], [0.1, 0.5, 0.9]), [100, 500, 900], atol=25)


def test_ambient_barcodes_follow_the_total_and_raise_the_loading(two_types):
    cells = misleading.without_doublets(two_types.counts)
    crowded = misleading.with_ambient(cells, np.full(750, 100), seed=0)
    np.testing.assert_allclose(
        crowded.counts[750:].mean(axis=0).A1, np.array([150, 200, 400]) / 7.5, atol=0.6
    )
    assert crowded.given.expected_rate == 2 * cells.given.expected_rate


def test_a_heavy_captures_doublets_hold_two_cells(two_types):
    capture = misleading.heavily_loaded(two_types, 30_000, seed=0)
    sizes, mixed = library_sizes(capture.counts), capture.counts.getnnz(axis=1) > 1
    assert not mixed[~capture.is_doublet].any()
    assert mixed[capture.is_doublet].mean() == pytest.approx(
        1 - (150**2 + 200**2 + 400**2) / 750**2, abs=0.02
    )
    assert (sizes[~capture.is_doublet].mean(), sizes[capture.is_doublet].mean()) == pytest.approx(
        (200, 310), rel=0.01
    )


def test_the_tolerable_share_follows_the_loading():
    small, large = np.arange(1000) < 40, np.arange(20_000) < 6000
    assert false_calls([small]) == pytest.approx({"called": 0.04, "over_tolerable": 0.8})
    assert false_calls([small, large]) == pytest.approx({"called": 0.3, "over_tolerable": 1.25})


@given(st.integers(0, 2**31))
@settings(max_examples=20, derandomize=True, deadline=None)
def test_the_calibration_error_agrees_with_scikit_learns_curve(seed):
    rng = np.random.default_rng(seed)
    scores, truth = rng.random(300), rng.random(300) < rng.uniform(0.1, 0.9)
    observed, stated = calibration_curve(truth, scores, n_bins=10, strategy="uniform")
    expected = np.average(np.abs(observed - stated), weights=np.histogram(scores, 10, (0, 1))[0])
    assert calibration(Detection(scores), truth) == pytest.approx({"calibration_error": expected})
    assert calibration(Detection(scores * 7), truth) == {}
