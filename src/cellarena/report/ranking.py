"""Order the methods of a board on the same cases, and say which leads are more than noise.

Intervals and tests rest on independent units only: data sets, or on a single one its seeds. Grid points share cells
and a seed, so they are averaged within a unit. The error rates are measured in tests/report/test_statistics.py.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

import numpy as np
from scipy.special import fdtrc, stdtr, stdtrit

from cellarena.base.arrays import Floats
from cellarena.base.text import counted
from cellarena.report.board import Board, CaseKey, Values, mean, on_cases
from cellarena.results.experiment import COSTS

# Smaller costs are below what is measured, and have no ratio.
_SMALLEST_COSTS = {"seconds": 1e-4, "cpu_seconds": 1e-4, "peak_mb": 1.0}

# On a handful of skewed values, Student's t at 5% errs in 12% of samples. This level holds it to about 5%.
_LEVEL = 0.02
_LEVEL_OF_ALL, _LEVEL_OF_BEST_PAIR = 0.04, 0.01
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Standing:
    method: str
    values: Values
    """On the board's cases, or on those of them that it has."""
    mean: float | None
    interval: tuple[float, float] | None
    is_complete: bool
    rank: int | None = None
    """Shared by tied methods. None for a control, a method that lacks cases, and all on a board without a test."""
    is_tied: bool = False

    @property
    def place(self) -> str:
        return "" if self.rank is None else f"{self.rank}{'=' * self.is_tied}"


class Contest:
    """The methods of one board on one metric, by default the one that ranks them."""

    def __init__(self, board: Board, metric: str | None = None) -> None:
        ranking = board.experiment.ranking
        self.board = board if metric else board.where(ranking.where)
        self.metric = metric or ranking.metric
        self.is_cost = self.metric in COSTS
        """Costs span orders of magnitude, so they are compared as ratios, and their mean is the geometric one."""
        self._sign, self._methods = board.experiment.sign(self.metric), list(board.by_method())
        self._controls = {record.method for record in board.records if record.role == "control"}
        found, covering = self.board.values(self.metric), self.board.covering(self.metric)
        # Seeds that a method was never given are left out for all.
        competing = [set(found[method]) for method in covering - self._controls or covering]
        self.cases: set[CaseKey] = set.intersection(*competing) if competing else set()
        self.values = {
            method: on_cases(own, self.cases) if self.cases else own for method, own in found.items()
        }
        self._units = {
            method: unit_means(self._scaled(own))
            for method, own in self.values.items()
            if own and own.keys() == self.cases
        }
        self._failures = Counter(
            record.method
            for record in self.board.records
            if record.status == "failed" and record.case in self.cases
        )
        self.datasets = sorted({dataset for dataset, _, _ in self.cases})
        self.seeds = len({seed for _, _, seed in self.cases})

    @cached_property
    def order(self) -> list[str]:
        """Best first. Methods that lack cases follow, since their means are of something else."""

        def place(method: str) -> tuple[bool, bool, float]:
            if method not in self._units:
                return True, not self.values.get(method), 0
            return False, False, -self._sign * self._units[method].mean()

        return sorted(self._methods, key=place)

    @property
    def rivals(self) -> list[str]:
        """Those that compete, best first: they are no controls, and have every case."""
        return [method for method in self.order if method in self._units and method not in self._controls]

    @property
    def lacking(self) -> list[str]:
        """Those that would compete, but lack cases."""
        return [method for method in self.order if method not in self._units and method not in self._controls]

    @property
    def units(self) -> str:
        several = len(self.datasets) != 1
        return (
            counted(len(self.datasets), "data set")
            if several
            else f"{counted(self.seeds, 'seed')} of one data set"
        )

    @cached_property
    def untested(self) -> str | None:
        """Why nothing on this board can be told from noise."""
        if not self.rivals:
            return "no method has every case"
        if len(self.datasets) == self.seeds == 1:
            return "one data set with one seed shows nothing about noise"
        if all(map(self._only_repeats, self.rivals)):
            return "every seed gives the same values, so they count as one"
        return None

    def mean(self, values: Values) -> float | None:
        found = mean(self._scaled(values))
        return math.exp(found) if self.is_cost and found is not None else found

    def has_every_case(self, method: str) -> bool:
        return method in self._units

    def leads(self, first: str, second: str) -> bool:
        """Beyond noise, as a test of these two alone."""
        differences = self._sign * (self._units[first] - self._units[second])
        if self._failures[second] == len(self.cases) > self._failures[first]:
            return True
        # Two failures in a row are a coin's work, and a t test would take them for a steady lead.
        if len(differences) < 3 and (self._failures[first] or self._failures[second]):
            return False
        if self.are_copies(first, second):
            # They show no noise of their own, so they are held to that of a typical method on this board.
            others = [
                self._units[method].std(ddof=1) for method in self.rivals if varies(self._units[method])
            ]
            return bool(others) and is_clear_lead(
                differences, assumed_deviation=2**0.5 * float(np.median(others))
            )
        return is_clear_lead(differences)

    def are_copies(self, first: str, second: str) -> bool:
        """Whether the seeds of both repeat one result."""
        return self._only_repeats(first) and self._only_repeats(second)

    def standings(self) -> list[Standing]:
        ranks = {} if self.untested else self._ranks()
        sharing = Counter(ranks.values())
        table = [
            Standing(
                method,
                own := self.values.get(method, {}),
                self.mean(own),
                self._interval(method),
                method in self._units,
            )
            for method in self.order
        ]
        return [
            replace(own, rank=ranks[own.method], is_tied=sharing[ranks[own.method]] > 1)
            if own.method in ranks
            else own
            for own in table
        ]

    def _ranks(self) -> dict[str, int]:
        """A method shares the rank of the one that heads its group, unless that one leads it beyond noise.

        The head was picked for being best, so every run of methods from it to this one and beyond must differ as a
        whole, as in Newman and Keuls's procedure.
        """
        rivals, ranks, head = self.rivals, {}, 0
        units: list[Floats] = [self._units[method] for method in rivals]
        for place, method in enumerate(rivals):
            if place and self.leads(rivals[head], method):
                ends = range(max(place + 1, head + 3), len(rivals) + 1)
                if self._failures[method] == len(self.cases) or all(
                    any_differ(units[head:end]) for end in ends
                ):
                    head = place
            ranks[method] = head + 1
        return ranks

    def _interval(self, method: str) -> tuple[float, float] | None:
        if method not in self._units:
            return None
        if not self.is_cost:
            return interval(self._units[method], self.board.experiment.limits(self.metric))
        bounds = interval(self._units[method], (-100, 100))
        return bounds and (math.exp(bounds[0]), math.exp(bounds[1]))

    def _scaled(self, values: Values) -> Values:
        if not self.is_cost:
            return values
        return {case: math.log(max(value, _SMALLEST_COSTS[self.metric])) for case, value in values.items()}

    def _only_repeats(self, method: str) -> bool:
        return self._has_fixed_data and not varies(self._units[method])

    @cached_property
    def _has_fixed_data(self) -> bool:
        """On one data set, seeds may draw its cases anew, or change nothing but the methods' own draws."""
        drawn = {(r.point, r.data_hash) for r in self.board.records if r.data_hash and r.case in self.cases}
        return len(self.datasets) == 1 and len(drawn) == len({point for point, _ in drawn})


def order(board: Board) -> list[str]:
    return Contest(board).order


def standings(board: Board) -> list[Standing]:
    return Contest(board).standings()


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
