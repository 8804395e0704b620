"""Differential expression after imputation, on data simulated from a real set (Xi 2021, 4.4.6 and 4.4.7)."""

from dataclasses import dataclass

import numpy as np

from cellarena.base.arrays import Bools
from cellarena.base.hashing import Hashed
from cellarena.data.simulate.scdesign import simulate_scdesign
from cellarena.data.simulate.scdesign_fit import ScDesignModel, fit_scdesign
from cellarena.downstream.de.calls import bonferroni_calls, gene_accuracy
from cellarena.downstream.de.mast import hurdle_pvalues
from cellarena.imputation.datasets import Tissue, observe, study_genes
from cellarena.imputation.observed import Imputed, Observed
from cellarena.numerics.matrix import take_genes


@dataclass(frozen=True, eq=False)
class Contrast(Hashed):
    given: Observed
    in_group: Bools
    changed_genes: Bools


def model_of(tissue: Tissue) -> ScDesignModel:
    """scDesign models one cell type, so it is fitted to the commonest, on that type's variable genes."""
    counts = tissue.counts[tissue.commonest_type]
    return fit_scdesign(take_genes(counts, study_genes(counts)))


def contrast(model: ScDesignModel, cells_per_type: int, changed_share: float, seed: int) -> Contrast:
    """Two types, in which half of the changed genes go up and half down.

    The source's genes are kept: scDesign's new genes differ in spread between the types, changed or not.
    """
    half = changed_share / 2
    population = simulate_scdesign(
        model, seed=seed, cells_per_type=[cells_per_type] * 2, share_up=half, share_down=half, keep_genes=True
    )
    assert population.changed_genes is not None
    genes = np.flatnonzero(model.fitted)
    return Contrast(
        observe(population.counts, genes), population.cell_type == 1, population.changed_genes[genes]
    )


def discoveries(imputed: Imputed, case: Contrast) -> dict[str, float]:
    """MAST's calls at a Bonferroni level of 0.05: how many are false and, if any gene differs, their accuracy."""
    pvalues = hurdle_pvalues(imputed.as_log(), case.in_group)
    false = {"false_discoveries": float((bonferroni_calls(pvalues) & ~case.changed_genes).sum())}
    if not case.changed_genes.any():
        return false
    accuracy = gene_accuracy(pvalues, case.changed_genes)
    precision, recall = accuracy["precision"], accuracy["recall"]
    return false | accuracy | {"f1": 2 * precision * recall / (precision + recall or 1)}
