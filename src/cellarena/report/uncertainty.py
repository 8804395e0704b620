"""Intervals and tests, from independent units only: data sets, or on a single one its seeds.

Grid points share cells and a seed, so they are averaged within a unit. The error rates are measured in
tests/report/test_statistics.py.
"""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from scipy.special import fdtrc, stdtr, stdtrit

from cellarena.base.arrays import Floats
from cellarena.report.board import Values

# On a handful of skewed values, Student's t at 5% errs in 12% of samples. This level holds it to about 5%.
_LEVEL = 0.02
_LEVEL_OF_ALL, _LEVEL_OF_BEST_PAIR = 0.04, 0.01
_ROUNDING = 1e-9


def unit_means(values: Values) -> Floats:
    """In an order that is the same for all methods with the same cases."""
    several = len({dataset for dataset, _, _ in values}) > 1
    units = defaultdict(list)
    for (dataset, _, seed), value in sorted(values.items()):
        units[dataset if several else seed].append(value)
    return np.array([fmean(own) for own in units.values()])


def varies(units: Floats) -> bool:
    return len(units) > 1 and bool(np.ptp(units) > _ROUNDING * max(abs(units).max(), 1))


def interval(units: Floats, limits: tuple[float, float] = (-np.inf, np.inf)) -> tuple[float, float] | None:
    """Holds the true mean about 95% of the time or more. None if the units show no noise to measure it by.

    Student's t, lengthened on the side of the longer tail by the skewness term of its Cornish-Fisher expansion.
    """
    if not varies(units):
        return None
    count, centre = len(units), float(units.mean())
    t, error = stdtrit(count - 1, 1 - _LEVEL / 2), units.std(ddof=1) / count**0.5
    tail = np.mean(((units - centre) / units.std()) ** 3) * (2 * t**2 + 1) / (6 * count**0.5)
    low, high = centre - (t + max(-tail, 0)) * error, centre + (t + max(tail, 0)) * error
    return float(max(low, min(limits[0], centre))), float(min(high, max(limits[1], centre)))


def is_clear_lead(differences: Floats, *, assumed_deviation: float = 0) -> bool:
    """Whether the interval of the units' paired differences lies above zero.

    Equal differences have no interval. Two of them come by chance wherever values are counts, so it takes three.
    """
    if bounds := interval(differences):
        return bounds[0] > 0
    if (count := len(differences)) < 3:
        return False
    margin = stdtrit(count - 1, 1 - _LEVEL / 2) * assumed_deviation / count**0.5
    return bool(differences.mean() > margin + _ROUNDING)


def any_differ(methods: Sequence[Floats]) -> bool:
    """Whether these methods, on the same units, are not all equal. Among many, some pair differs by chance.

    Analysis of variance for repeated measures, with Greenhouse and Geisser's correction. One erratic method can blind
    it, so a single pair that stands out under Bonferroni's correction counts too.
    """
    table = np.array(methods)
    rivals, count = table.shape
    table = table - table.mean(axis=0)
    means = table.mean(axis=1)
    residuals = table - means[:, None]
    products = residuals.T @ residuals
    if (noise := np.trace(products)) < _ROUNDING**2:
        return bool(np.ptp(means) > _ROUNDING)
    freedom = noise**2 / (products**2).sum()
    if fdtrc(freedom, freedom * (count - 1), count * (count - 1) * (means**2).sum() / noise) < _LEVEL_OF_ALL:
        return True
    first, second = np.triu_indices(rivals, 1)
    errors = (residuals[first] - residuals[second]).std(axis=1, ddof=1) / count**0.5
    # A pair without any noise is counts that agree by chance, more often than its t would say.
    ts = abs(means[first] - means[second])[errors > _ROUNDING] / errors[errors > _ROUNDING]
    return bool(2 * stdtr(count - 1, -ts.max(initial=0)) * len(first) < _LEVEL_OF_BEST_PAIR)
