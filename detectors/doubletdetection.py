from functools import partial
from unittest.mock import patch

import numpy as np

from cellarena import Detection, detector
from cellarena.base.arrays import Counts
from cellarena.numerics.matrix import cells_detecting, take_genes
from cellarena.numerics.threads import thread_count


@detector(
    grid={"components": [20, 30]},
    requires=["doubletdetection", "umap"],
    extra="doubletdetection",
    cost=110,
    citation="Gayoso and Shor 2018",
)
def doubletdetection(counts: Counts, *, seed: int, components: int = 30, iterations: int = 5) -> Detection:
    """Enrichment of artificial doublets in a droplet's cluster (the doubletdetection package)."""
    import scanpy
    from doubletdetection import BoostClassifier

    # The settings of the package's PBMC notebook with five iterations, as in the thesis. Leiden stands in
    # for Louvain, whose package is no longer maintained. Like that Louvain, it ignores the edges' weights.
    classifier = BoostClassifier(
        n_iters=iterations,
        n_components=components,
        clustering_algorithm="leiden",
        clustering_kwargs={"use_weights": False},
        standard_scaling=True,
        random_state=seed,
        n_jobs=thread_count(),
    )
    # Exact neighbours at every size, as scanpy's approximate search crashes on what pynndescent 0.8 returns.
    with patch.object(scanpy.pp, "neighbors", partial(scanpy.pp.neighbors, transformer="sklearn")):
        classifier.fit(take_genes(counts, cells_detecting(counts) > 0))
    calls = classifier.predict(p_thresh=1e-16, voter_thresh=0.5)
    scores = np.ma.masked_invalid(classifier.doublet_score())
    return Detection(scores.filled(scores.max()), calls == 1)  # it masks p-values that underflow to zero
