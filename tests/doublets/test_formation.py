import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellarena.base.errors import InputError
from cellarena.base.hashing import digest
from cellarena.data.simulate.mixture import simulate_mixture
from cellarena.data.simulate.population import Population
from cellarena.doublets.formation import FORMATIONS, SIZE_RATIO, form_doublets
from cellarena.doublets.metrics import auroc
from cellarena.numerics.matrix import as_counts, library_sizes


@given(st.integers(2, 60), st.floats(0, 1), st.integers(0, 99), st.sampled_from(FORMATIONS))
def test_every_cell_ends_in_exactly_one_droplet(cells, rate, seed, formation):
    population = Population(as_counts(200 * np.eye(cells)), np.arange(cells))  # one private gene each
    capture = form_doublets(population, rate, seed=seed, formation=formation)
    holds = capture.counts.toarray() > 0
    assert (holds.sum(axis=0) == 1).all()
    np.testing.assert_array_equal(holds.sum(axis=1), 1 + capture.is_doublet)
    assert holds[np.arange(len(holds)), capture.cell_type].all()
    assert abs(capture.is_doublet.sum() - rate * len(holds)) <= 1


@pytest.mark.parametrize(("formation", "ratio"), [("thinned", SIZE_RATIO[0]), ("sum", 2), ("mean", 1)])
def test_doublets_have_the_size_ratio_and_whole_counts(formation, ratio):
    population = simulate_mixture(cells=3000, genes=200, depth=500, seed=0)
    capture = form_doublets(population, 0.2, seed=0, formation=formation)
    sizes, doublet = library_sizes(capture.counts), capture.is_doublet
    assert doublet.sum() == 500
    assert sizes[doublet].mean() / sizes[~doublet].mean() == pytest.approx(ratio, abs=0.06)
    assert (capture.counts.data % 1 == 0).all()


def test_a_misspelt_formation_is_refused():
    with pytest.raises(InputError, match="'average'; choose from thinned, sum, mean"):
        form_doublets(simulate_mixture(cells=10, genes=10, seed=0), 0.2, seed=0, formation="average")


def test_a_row_number_says_nothing_of_the_label(capture):
    assert auroc(np.arange(len(capture.is_doublet)), capture.is_doublet) == pytest.approx(0.5, abs=0.1)


@given(st.integers(1, 150), st.integers(1, 50), st.integers(1, 4), st.integers(0, 99))
def test_the_mixture_is_canonical_and_seeded(cells, genes, types, seed):
    first, second = (
        simulate_mixture(cells=cells, genes=genes, types=types, depth=50, seed=seed) for _ in range(2)
    )
    assert first.counts.shape == (cells, genes)
    assert digest(first.counts) == digest(as_counts(first.counts.toarray())) == digest(second.counts)
