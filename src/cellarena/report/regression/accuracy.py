"""Changes of a method's metrics that seeds cannot explain.

Unchanged code repeats its values exactly. But an edit or a new package may only reshuffle random draws, so a
change must also stand out from the variation between seeds.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean, variance

from scipy.special import stdtrit

from cellarena.report.regression.change import Change, Pair, places
from cellarena.results.experiment import COSTS, Experiment

_SMALLEST_SHARE, _SMALLEST_CHANGE = 0.01, 0.002
_LEVEL = 0.005
# Where too few runs show the noise, a change counts from this share and size: over all runs, and in one place.
_UNTESTED, _UNTESTED_IN_A_PLACE = (0.03, 0.015), (0.2, 0.05)

Cells = dict[tuple[str, str], list[tuple[float, float]]]
"""For each data set and grid point, the old and the new value of each seed."""


def accuracy_changes(pairs: Sequence[Pair], experiment: Experiment) -> Iterator[Change]:
    """The leading metric that got worse and the leading one that got better, each naming those that went with it."""
    changes = metric_changes(pairs, experiment)
    for is_worse in (True, False):
        if alike := [change for change in changes if change.is_worse == is_worse]:
            others = [change.what for change in alike[1:]]
            also = f"; also {', '.join(others[:2])}" * bool(others) + f" and {len(others) - 2} more" * (
                len(others) > 2
            )
            yield replace(alike[0], detail=alike[0].detail + also)


def metric_changes(pairs: Sequence[Pair], experiment: Experiment) -> list[Change]:
    shown = [experiment.ranking.metric, *experiment.ranking.beside]
    metrics = dict.fromkeys([*shown, *(metric for pair in pairs for metric in pair.new.metrics)])
    return [
        change
        for metric in metrics
        if metric not in (*COSTS, *experiment.without_direction)
        for change in _changes_of(pairs, metric, experiment.sign(metric), is_shown=metric in shown)
    ]


def _changes_of(pairs: Sequence[Pair], metric: str, sign: int, *, is_shown: bool) -> Iterator[Change]:
    """The many metrics that no ranking shows are judged only overall and by a test, or chance would raise alarms."""
    pairs = [pair for pair in pairs if all(metric in record.metrics for record in pair)]
    if all(old.metrics[metric] == new.metrics[metric] for old, new in pairs):
        return
    whole = _cells(pairs, metric)
    parts = {
        name: _cells([pairs[index] for index in own], metric)
        for name, own in places(pairs).items()
        if is_shown
    }
    found: dict[bool, Change] = {}
    for scope, part in ({f"over {len(pairs)} runs": whole} | parts).items():
        before, after = (
            fmean(fmean(seed[side] for seed in seeds) for seeds in part.values()) for side in (0, 1)
        )
        noise = _noise(part, whole, _LEVEL / (1 if part is whole else len(parts)))
        if noise is None:
            share, size = _UNTESTED if part is whole else _UNTESTED_IN_A_PLACE
            noise = max(share * abs(before), size) if is_shown else math.inf
        if abs(after - before) > max(_SMALLEST_SHARE * abs(before), _SMALLEST_CHANGE, noise):
            is_worse = sign * (after - before) < 0
            cases = frozenset(old.case for old, _ in pairs if old.case[:2] in part)
            found.setdefault(is_worse, Change(metric, before, after, is_worse, scope, cases))
    yield from found.values()


def _cells(pairs: Sequence[Pair], metric: str) -> Cells:
    cells: Cells = defaultdict(list)
    for old, new in pairs:
        cells[old.dataset, old.point].append((old.metrics[metric], new.metrics[metric]))
    return cells


def _noise(part: Cells, whole: Cells, level: float) -> float | None:
    """The largest mean difference that chance explains (Student's t, one-sided); None if nothing shows it."""
    if (freedom := sum(len(seeds) - 1 for seeds in whole.values())) > 1:
        # A method that now breaks on some seeds must not widen its own margin, so the baseline's noise caps it.
        spread = min(
            max(_variance(part, value), _variance(whole, value)) for value in (_difference, _as_if_redrawn)
        )
        error = (spread * sum(1 / len(seeds) for seeds in part.values())) ** 0.5 / len(part)
        return stdtrit(freedom, 1 - level) * error
    differences = [new - old for seeds in part.values() for old, new in seeds]
    if part is not whole or len(differences) < 4:
        return None
    return stdtrit(len(differences) - 1, 1 - level) * (variance(differences) / len(differences)) ** 0.5


def _variance(cells: Cells, value: Callable[[float, float], float]) -> float:
    """Between the seeds of a cell, pooled over the cells."""
    repeated = [[value(*seed) for seed in seeds] for seeds in cells.values() if len(seeds) > 1]
    return sum(variance(own) * (len(own) - 1) for own in repeated) / max(
        sum(len(own) - 1 for own in repeated), 1
    )


def _difference(old: float, new: float) -> float:
    return new - old


def _as_if_redrawn(old: float, _: float) -> float:
    """Varies twice as much as the difference between the baseline and an independent repeat of it would."""
    return 2 * old
