"""Order the methods of a board on the same cases, and say which leads are more than noise."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cellarena.base.arrays import Floats
from cellarena.base.text import counted
from cellarena.report.board import Board, Case, Values, mean, on_cases
from cellarena.report.uncertainty import any_differ, interval, is_clear_lead, unit_means, varies
from cellarena.results.experiment import COSTS, limits

# Smaller costs are below what is measured, and have no ratio.
_SMALLEST_COSTS = {"seconds": 1e-4, "cpu_seconds": 1e-4, "peak_mb": 1.0}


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
        self.cases: set[Case] = set.intersection(*competing) if competing else set()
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
            return interval(self._units[method], limits(self.metric))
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
