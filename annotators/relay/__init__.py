import numpy as np

from cellarena import NotApplicable, annotator
from cellarena.annotation.transfer import MOST_CELLS_TO_LEARN_FROM, Labeller, Transfer
from cellarena.base.arrays import Floats

from .mixture import learn_from_query
from .rna import type_rna_cells

_DESIGNED_ON = [
    "snare_cortex",
    "simulated-multiome",
    "simulated-baron_mouse*",
    "simulated-pbmc3k*",
    "simulated-zeisel*",
    "simulated-zheng_sorted*",
]


def _learn(given: Transfer, *, seed: int, rounds: int = 4) -> tuple[Floats, Labeller]:
    if given.activity is None and given.bridge is None:
        raise NotApplicable("needs activity or a bridge, and has neither")
    if len(given.types) == 1:
        return np.ones((given.query_cells, 1)), lambda query: np.ones((len(query), 1))
    markers, bridge_types = type_rna_cells(given, seed=seed)
    return learn_from_query(given, markers, bridge_types, rounds=rounds, seed=seed)


@annotator(
    in_blocks=_learn,
    uses=["activity", "peaks", "bridge"],
    grid={"rounds": [2, 4, 8]},
    cost=0.3,
    designed_on=_DESIGNED_ON,
)
def relay(given: Transfer, *, seed: int, rounds: int = 4) -> Floats:
    """Our own: marker genes, and any bridge, start a mixture model of the peaks that the query then refines."""
    if given.query_cells <= MOST_CELLS_TO_LEARN_FROM:
        return _learn(given, seed=seed, rounds=rounds)[0]
    rows = np.random.default_rng(seed).permutation(given.query_cells)[:MOST_CELLS_TO_LEARN_FROM]
    of_sample, label = _learn(given.with_query(given.query[rows]), seed=seed, rounds=rounds)
    everyone = label(given.query)
    everyone[rows] = of_sample
    return everyone


@annotator(in_blocks=_learn, needs=["activity"], cost=0.3, designed_on=_DESIGNED_ON)
def relay_activity(given: Transfer, *, seed: int, rounds: int = 4) -> Floats:
    """relay with gene activity alone, which is all that most rivals get."""
    return relay(given, seed=seed, rounds=rounds)
