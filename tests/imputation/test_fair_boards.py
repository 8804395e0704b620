import numpy as np
import pytest
from cellarena.imputers.distil import distil
from cellarena.imputers.lowrank import lowrank
from cellarena.imputers.magic import magic, magic_blend

from cellarena.imputation.datasets import STAND_INS
from cellarena.imputation.task import example
from cellarena.plugins.loading import describe
from cellarena.results.experiment import study_experiments

EXPERIMENTS = {name: own for name, own in study_experiments().items() if own.kind == "imputer"}
CONTROLS = {"no_imputation", "zeros", "rescaled", "gene_mean", "gene_cell_mean", "size_factor"}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_real_methods_are_bounded_and_a_rivals_win_breaks_nothing(name):
    bounds, controls = EXPERIMENTS[name].bounds, CONTROLS | set(EXPERIMENTS[name].controls)
    assert {bound.method for bound in bounds} - controls
    assert {bound.over for bound in bounds if bound.method in ("distil", "lowrank")} <= {None, *controls}
    assert not {bound.over for bound in bounds} & {"distil", "lowrank"}


@pytest.mark.parametrize("method", [distil, lowrank])
def test_design_data_is_marked_under_all_its_names(method):
    traits = describe(method.__name__, method).traits
    assert all(traits.was_designed_on(name) for name in ("baron_mouse1", "baron_mouse2", *STAND_INS))
    assert not traits.was_designed_on("baron_human1")


@pytest.mark.parametrize("profile", ["quick", "nightly", "paper"])
def test_lowrank_meets_an_autoencoder_that_does_not_collapse(profile):
    variants = EXPERIMENTS["imputation_accuracy"].profiles[profile].variants_of("autoencoder")
    assert "selu" in [own.get("activation") for own in variants]


def test_the_blend_is_a_baseline_between_magic_and_the_counts():
    given = example()
    assert describe("magic_blend", magic_blend).traits.role == "baseline"
    counts = (magic_blend(given, seed=0) - 0.7 * magic(given, seed=0)) / 0.3
    np.testing.assert_allclose(counts, given.counts.toarray(), atol=1e-3)
