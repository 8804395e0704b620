import os
from unittest.mock import patch

from cellarena import imputer
from cellarena.base.arrays import Floats
from cellarena.imputation.observed import Observed


@imputer(
    returns="counts",
    grid={"latent": [10, 30], "layers": [1, 2]},
    requires=["scvi"],
    extra="scvi",
    cost=200,
    citation="Lopez, Regier, Cole, Jordan and Yosef 2018",
)
# Under any other job name, Lightning takes the tasks of a Slurm job for parts of one training.
@patch.dict(os.environ, SLURM_JOB_NAME="interactive")
def scvi(
    observed: Observed,
    *,
    seed: int,
    latent: int = 10,
    layers: int = 1,
    likelihood: str = "nb",
    max_epochs: int | None = None,
) -> Floats:
    """Variational autoencoder of counts (scvi-tools)."""
    import scvi as tools
    from anndata import AnnData

    tools.settings.seed = seed
    data = AnnData(observed.counts.copy())
    tools.model.SCVI.setup_anndata(data)
    # Under the package's default, "zinb", the denoised value is the mean of the counts that escape dropout.
    model = tools.model.SCVI(data, n_latent=latent, n_layers=layers, gene_likelihood=likelihood)
    model.train(max_epochs, early_stopping=True, enable_progress_bar=False, logger=False)
    # One draw from the posterior, the package's default, would add noise.
    return model.get_normalized_expression(library_size="latent", n_samples=10, return_numpy=True)
