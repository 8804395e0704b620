import numpy as np

from cellarena import NotApplicable, annotator
from cellarena.annotation.transfer import Transfer
from cellarena.base.arrays import Floats

from .mixture import label_query
from .rna import type_rna_cells


@annotator(
    uses=["activity", "peaks", "bridge"],
    grid={"rounds": [2, 4, 8]},
    cost=0.3,
    designed_on=[
        "snare_cortex",
        "simulated-multiome",
        "simulated-baron_mouse*",
        "simulated-pbmc3k*",
        "simulated-zeisel*",
        "simulated-zheng_sorted*",
    ],
)
def relay(given: Transfer, *, seed: int, rounds: int = 4) -> Floats:
    """Marker genes, and any bridge, start a mixture model of the peaks that the query then refines."""
    if given.activity is None and given.bridge is None:
        raise NotApplicable("needs activity or a bridge, and has neither")
    if len(given.types) == 1:
        return np.ones((given.query_cells, 1))
    markers, bridge_types = type_rna_cells(given, seed=seed)
    return label_query(given, markers, bridge_types, rounds=rounds, seed=seed)
