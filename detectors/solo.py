import math
import os
from typing import Any
from unittest.mock import patch

from cellarena import Detection, detector
from cellarena.base.arrays import Counts

_BATCH = 128
_TRAINING_SHARE = 0.9


@detector(requires=["scvi"], extra="solo", cost=7200, citation="Bernstein et al. 2020")
# Under any other job name, Lightning takes the tasks of a Slurm job for parts of one training.
@patch.dict(os.environ, SLURM_JOB_NAME="interactive")
def solo(counts: Counts, *, seed: int, max_epochs: int = 2000) -> Detection:
    """A classifier on a variational autoencoder's embedding (scvi-tools; on a GPU if there is one)."""
    import scvi
    from anndata import AnnData

    scvi.settings.seed = seed
    data = AnnData(counts.copy())
    scvi.model.SCVI.setup_anndata(data)
    # The sizes of Solo's example parameter file, which the thesis used, and the original's stopping rule.
    autoencoder = scvi.model.SCVI(data, n_hidden=128, n_latent=16, dropout_rate=0.1, gene_likelihood="nb")
    autoencoder.train(
        max_epochs,
        early_stopping_monitor="reconstruction_loss_validation",
        **_training(data.n_obs),
    )
    classifier = scvi.external.SOLO.from_scvi_model(autoencoder, n_hidden=64, n_layers=1, dropout_rate=0.1)
    classifier.train(max_epochs // 2, **_training(classifier.adata.n_obs))
    probability = classifier.predict()["doublet"].to_numpy()
    return Detection(probability, probability > 0.5)


def _training(cells: int) -> dict[str, Any]:
    last_batch = math.ceil(_TRAINING_SHARE * cells) % _BATCH
    return {
        "train_size": _TRAINING_SHARE,
        "batch_size": _BATCH,
        "early_stopping": True,
        "early_stopping_patience": 20,
        "enable_progress_bar": False,
        "datasplitter_kwargs": {"drop_last": last_batch == 1},  # batch normalisation needs two cells
    }
