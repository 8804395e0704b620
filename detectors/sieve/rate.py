"""The doublet rate: what the loading suggests, and how far the data may move it.

A threshold that finds a share q of the artificial doublets finds about that share of the real ones, same-type
doublets included. So (share of droplets above it) / q is the rate, if no singlet gets through. In a continuum
many do, and the ratio is only a ceiling. How much of it is doublets shows in the size of those droplets.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cellarena.base.arrays import Bools, Floats
from cellarena.doublets.capture import expected_rate
from cellarena.doublets.thresholds import FEWEST_FOR_A_RATE, RATE_DECIDED

from .mixedness import Mixedness, pooled
from .probabilities import SENSITIVITIES, near_best, posterior, share_above
from .scores import Scores

_LIMITS = (1e-4, 0.4)
_ROUNDS = 6
_DROPLETS_TO_LOOK_AT, _MOST_LOOKS, _WORTH_MORE_LOOKS = 6000, 5, 0.02
_TOO_FEW_FOR_ONE_LOOK = 1000
_LOWEST_READING = 0.3
"""Below this sensitivity, triplets are most of the artificial doublets."""
_DAMAGED = 0.1
"""So many of the barcodes may be near-empty and still be cells that were loaded."""
_SINGLET_SURPLUS, _DOUBLET_SURPLUS = 0.1, 0.35
"""In log size over the mean parent: the most that mixed-looking singlets have shown, and what doublets show."""
_SURPLUS_OF_CHANCE = 0.04
"""Allowed for in the test, so that a slight bias does not become proof in a large capture."""
_DISTINCT = (0.56, 0.66)
"""Singlets come through before the first sensitivity in a continuum, and after the second among distinct types."""
_PROOF = (5, 7)
"""In standard errors. A few dozen large, mixed cells reach the first, and must not overturn the loading."""
_WORTH_OF_A_PLATEAU = 3
_DECIDED = f"{RATE_DECIDED} the calls"


@dataclass(frozen=True)
class Reading:
    ceiling: float
    estimate: float
    """The part of the ceiling that sizes, or a wide gap between the types, confirm."""
    hint: float
    """The same, from the full scores too. They are steadier on few doublets, but take large singlets for some."""
    proof: float
    """From 0 to 1: how sure it is that the confirmed droplets are doublets."""


def read_rate(look: Callable[[], Mixedness], full: Scores, log_odds: Floats) -> Reading:
    """`log_odds` are the calibrated `full` scores. Where few droplets may prove much, one thinning must not decide."""
    if len(log_odds) < FEWEST_FOR_A_RATE:
        return Reading(_ceiling(full, log_odds)[0], 0, 0, 0)
    reading = _read(first := look(), full, log_odds)
    more = min(_DROPLETS_TO_LOOK_AT // first.droplets, _MOST_LOOKS) - 1
    if more > 0 and (reading.hint > _WORTH_MORE_LOOKS or first.droplets < _TOO_FEW_FOR_ONE_LOOK):
        return _read(pooled([first, *(look() for _ in range(more))]), full, log_odds)
    return reading


def _read(seen: Mixedness, full: Scores, log_odds: Floats) -> Reading:
    ceiling, reach, above = _ceiling(seen.scores, log_odds)
    mixed = ceiling * reach * seen.droplets  # among a few dozen, a long reach comes by chance
    distinct = float(np.interp(reach, _DISTINCT, (0, 1)) ** 2 * np.interp(mixed, (60, 110), (0, 1)))
    plateau = _plateau(above * seen.droplets, reach) * (ceiling < _LIMITS[1])
    cliff = _cliff(above, seen.droplets)
    gap = max(_PROOF[1] * distinct, _WORTH_OF_A_PLATEAU * plateau)

    # Of the thresholds up to that one, take that at which the sizes speak most clearly.
    beyond = np.append(0, seen.surplus[np.argsort(-seen.scores.real)] - _SURPLUS_OF_CHANCE)
    counts = np.rint(above * len(seen.surplus)).astype(int)
    sums = np.cumsum(beyond)[counts]
    errors = sums / np.sqrt(seen.looks * (np.cumsum(beyond**2)[counts] + 0.1))
    merit = np.where(
        (SENSITIVITIES >= _LOWEST_READING) & (max(reach, _LOWEST_READING + 0.05) >= SENSITIVITIES),
        errors / 10,
        -np.inf,
    )
    level = min(near_best(above / SENSITIVITIES, merit), ceiling)
    surplus = near_best(sums / np.maximum(counts, 1), merit) + _SURPLUS_OF_CHANCE
    # The doublets among the parents hide a share of the surplus that equals the rate.
    confirmed = (surplus - _SINGLET_SURPLUS) / (_DOUBLET_SURPLUS - _SINGLET_SURPLUS) / (1 - level)
    confirmed = float(np.clip(confirmed, 0, 1))

    # They also make triplets, which crowd the real doublets out of the highest scores.
    estimate = max(min(level / (1 - level), ceiling) * confirmed, ceiling * max(distinct, plateau, cliff))
    sizes = near_best(errors, merit)
    # Behind a cliff it is enough that the droplets are no smaller than cells.
    proof = max(np.interp(sizes + gap, _PROOF, (0, 1)), cliff * np.interp(sizes, (-0.5, 1), (0, 1)))
    return Reading(ceiling, estimate, max(estimate, confirmed * _ceiling(full, log_odds)[0]), float(proof))


def _ceiling(scores: Scores, log_odds: Floats) -> tuple[float, float, Floats]:
    """The ratio, the sensitivity at which it was read, and the share of droplets above every threshold."""
    ceiling = 0.3
    for _ in range(_ROUNDS):  # from above, since too low a rate confirms itself
        above = share_above(scores, 1 - posterior(log_odds, ceiling))
        merit = SENSITIVITIES - above / (_too_fast(ceiling) + 5 / min(len(scores.real), len(log_odds)))
        ceiling = float(np.clip(near_best(above / SENSITIVITIES, merit), *_LIMITS))
    return ceiling, near_best(SENSITIVITIES, merit), above


def _too_fast(rate: float) -> float:
    """Once droplets come at this pace, for each unit of sensitivity, most of them are singlets."""
    return min(2.25 * rate, rate + 0.3)


def _cliff(above: Floats, droplets: int) -> float:
    """From 0 to 1: whether singlets come all at once. In a continuum their pace grows half as fast."""
    level = float(np.interp(0.35, SENSITIVITIES, above)) / 0.35
    if not 0 < level < 0.25:
        return 0
    paces = _too_fast(level) + 5 / droplets, 0.9
    start, end = (near_best(SENSITIVITIES, SENSITIVITIES - above / pace) for pace in paces)
    width = (end - start) / max(np.log(paces[1] / paces[0]), 0.1)
    return float(
        np.interp(width, (0.115, 0.145), (1, 0)) * np.interp(level * start * droplets, (10, 20), (0, 1))
    )


def _plateau(counts: Floats, reach: float) -> float:
    """From 0 to 1: whether the ratio is level, as between a few distinct types. In a continuum it climbs by a third."""
    early, late = np.interp((0.55 * reach, 0.95 * reach), SENSITIVITIES, counts)
    climb = (
        (late / 0.95) / (max(early, 1) / 0.55) * np.exp(0.8 / np.sqrt(late + 1))
    )  # plus its standard error
    return float(np.interp(climb, (1.15, 1.3), (1, 0)) * np.interp(late, (80, 120), (0, 1)))


def prior_rate(loading: float, cells: Bools) -> float:
    """Among the `cells`, from the rate that the loading's rule gives for all barcodes.

    The rule counts what passed the user's filters, so the prior lies a tenth above it. It also took near-empty
    barcodes for cells, which is right only for the few that are damaged cells.
    """
    loaded = min(cells.sum() / (1 - _DAMAGED), len(cells))
    return 1.1 * loading * expected_rate(round(loaded)) / expected_rate(len(cells)) * loaded / cells.sum()


def weigh_prior(reading: Reading, prior: float) -> tuple[float, str | None]:
    """The rate, and a note if the data did not decide it.

    The data may always lower the rate, and raise it a little. To raise it further they need proof.
    """
    unproven = float(np.clip(reading.hint, min(prior, reading.ceiling), 1.09 * prior + 0.009))
    rate = unproven * max(reading.estimate / unproven, 1) ** reading.proof
    if reading.estimate > 1.5 * rate:
        return rate, (
            f"up to {reading.estimate:.0%} of the cells may be doublets, but the data do not prove it, so "
            f"{_DECIDED}{' in part' * (rate > unproven)}; if you know the rate, give it with --expected-rate"
        )
    return rate, _unseen(rate, reading)


def doubt_about(known: float, reading: Reading) -> str | None:
    """A note if the data do not bear out a rate that the user gave, which stands all the same."""
    if known > 2 * reading.ceiling + 0.01:
        return f"{_DECIDED}, but the data show at most about {reading.ceiling:.1%} doublets"
    if reading.proof == 1 and reading.estimate > 2 * known:
        return f"{_DECIDED}, but the data show about {reading.estimate:.1%} doublets"
    return _unseen(known, reading)


def _unseen(rate: float, reading: Reading) -> str | None:
    unseen = reading.ceiling > 1.5 * rate and reading.estimate < rate
    return f"the data do not show the rate, so {_DECIDED}" if unseen else None
