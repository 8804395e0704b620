"""What becomes of later analyses when the droplets in `removed` are taken out of a simulated capture."""

from typing import Any

import numpy as np

from cellarena.base.arrays import Bools
from cellarena.doublets.capture import Capture
from cellarena.downstream.clustering import NOISE, dbscan, louvain, seurat_embedding
from cellarena.downstream.de.calls import gene_accuracy
from cellarena.downstream.de.catalogue import TESTS
from cellarena.downstream.trajectory.pipeline import lay_out, temporal_pvalues
from cellarena.downstream.trajectory.slingshot import slingshot
from cellarena.downstream.trajectory.tree import cluster_tree, spurious_branches
from cellarena.numerics.confusion import jaccard
from cellarena.numerics.variable_genes import variable_genes


def de_accuracy(capture: Capture, removed: Bools, test: str) -> dict[str, float]:
    """Of the genes found between the two cell types. Half the doublets join each, as in the thesis's script."""
    assert capture.cell_type is not None
    assert capture.changed_genes is not None
    group = np.where(capture.is_doublet, np.cumsum(capture.is_doublet) % 2, capture.cell_type)
    pvalues = TESTS[test](capture.counts[~removed], group[~removed] == 0)
    return gene_accuracy(pvalues, capture.changed_genes)


def variable_gene_overlap(capture: Capture, removed: Bools, genes: int) -> float:
    """The Jaccard index with the variable genes of the singlets alone."""
    found, clean = (variable_genes(capture.counts[~out], genes) for out in (removed, capture.is_doublet))
    return jaccard(found, clean)


def cluster_quality(capture: Capture, removed: Bools, *, resolution: float, seed: int) -> dict[str, float]:
    """For each algorithm: the clusters, whether there is one per type, and if so their mean share of singlets."""
    assert capture.cell_type is not None
    embedding, singlet = seurat_embedding(capture.counts[~removed], seed=seed), ~capture.is_doublet[~removed]
    found = {"louvain": louvain(embedding, resolution=resolution, seed=seed), "dbscan": dbscan(embedding)}
    metrics: dict[str, float] = {}
    for name, labels in found.items():
        clusters = np.unique(labels[labels != NOISE])
        correct = len(clusters) == len(np.unique(capture.cell_type))
        metrics |= {f"{name}_clusters": len(clusters), f"{name}_correct": correct}
        if correct:
            metrics[f"{name}_singlet_share"] = float(np.mean([singlet[labels == c].mean() for c in clusters]))
    return metrics


def trajectory_shape(
    capture: Capture, removed: Bools, *, curved: bool, seed: int
) -> tuple[int, dict[str, Any]]:
    """The spurious branches of the tree, and what a plot needs: Slingshot's curves if `curved`, else the edges."""
    layout = lay_out(capture.counts[~removed], seed=seed)
    tree = cluster_tree(layout.embedding, layout.clusters)
    lines = slingshot(layout.embedding, layout.clusters).curves if curved else tree.centres[tree.edges]
    return spurious_branches(tree), {
        "embedding": layout.embedding.round(3).tolist(),
        "doublets": np.flatnonzero(capture.is_doublet[~removed]).tolist(),
        "curves": [np.round(line, 3).tolist() for line in lines],
    }


def temporal_accuracy(capture: Capture, removed: Bools, *, seed: int) -> dict[str, float]:
    """Of the genes that vary along each pseudotime, named like `slingshot_recall`."""
    assert capture.changed_genes is not None
    return {
        f"{pseudotime}_{name}": value
        for pseudotime, pvalues in temporal_pvalues(capture.counts[~removed], seed=seed).items()
        for name, value in gene_accuracy(pvalues, capture.changed_genes).items()
    }
