"""Changes of a method's time and memory, from the runs that measured them afresh."""

from collections.abc import Iterator, Sequence
from statistics import fmean, median
from typing import NamedTuple

from cellarena.base.machine import CALIBRATION
from cellarena.report.pace import Pace, is_calibrated
from cellarena.report.regression.change import Change, Pair, places
from cellarena.results.record import Record

_SLOWER, _FEWEST_SECONDS = 1.5, 0.25
_SLOWER_ALONE, _FEWEST_SECONDS_ALONE = 1.7, 1.0
_LARGER, _FEWEST_MB = 1.3, 50
_LARGER_ALONE, _FEWEST_MB_ALONE = 1.5, 100
# A virtual machine may take this long to get memory from its host, or no time at all.
_SECONDS_TO_TOUCH_A_MB = 0.002


class _Cost(NamedTuple):
    value: float
    slack: float = 0
    """What the system alone may add to it."""
    spell: float = 1
    """How many times slower than usual its machine was just then."""


Costs = Sequence[tuple[_Cost, _Cost]]
"""Before and after, for each run."""


def timed_alike(pair: Pair) -> bool:
    return _measured_alike(pair) and all(map(is_calibrated, pair))


def cost_changes(pairs: Sequence[Pair], old_pace: Pace, new_pace: Pace) -> Iterator[Change]:
    """Over all runs, or else in one place, where fewer runs must show it more clearly."""
    timed, weighed = list(filter(timed_alike, pairs)), list(filter(_measured_alike, pairs))
    times = [
        (_time(old, old_pace, old_pace.of(old)), _time(new, new_pace, old_pace.of(old))) for old, new in timed
    ]
    peaks = [(_Cost(old.metrics["peak_mb"]), _Cost(new.metrics["peak_mb"])) for old, new in weighed]
    for metric, own, costs, grew in (
        ("seconds", timed, times, _slower),
        ("peak_mb", weighed, peaks, _larger),
    ):
        parts = {f"over {len(costs)} runs": list(range(len(costs)))} if costs else {}
        parts |= {name: indices for name, indices in places(own).items() if len(indices) > 1}
        for is_worse in (True, False):
            for scope, indices in parts.items():
                part = [costs[index] for index in indices]
                if grew(
                    part if is_worse else [(after, before) for before, after in part], len(part) == len(costs)
                ):
                    (before, after), cases = _means(part), frozenset(own[index].old.case for index in indices)
                    yield Change(
                        metric, before, after, is_worse, f"{after / max(before, 1e-9):.2g}× {scope}", cases
                    )
                    break


def _time(record: Record, pace: Pace, calibration: float) -> _Cost:
    return _Cost(
        pace.times(record, calibration)["seconds"],
        slack=record.metrics["peak_mb"] * _SECONDS_TO_TOUCH_A_MB,
        spell=record.machine[CALIBRATION] / pace.of(record),
    )


def _measured_alike(pair: Pair) -> bool:
    old, new = pair
    fresh = all("seconds" in record.metrics and not record.cached for record in pair)
    same_gpu = old.machine.get("gpu") == new.machine.get("gpu")
    return fresh and same_gpu and (old.threads, old.shared_by) == (new.threads, new.shared_by)


def _slower(times: Costs, are_all: bool) -> bool:
    """Also without the run that lost most, and beyond any slow spell: a shared machine has both."""
    by_loss = sorted(times, key=lambda pair: pair[1].value - pair[0].value)
    ratio, seconds = (
        (_SLOWER, _FEWEST_SECONDS) if are_all and len(times) > 2 else (_SLOWER_ALONE, _FEWEST_SECONDS_ALONE)
    )
    ratio *= max(1, median(after.spell / before.spell for before, after in times))
    each = seconds / len(times) + fmean(before.slack for before, _ in times)
    return _exceeds(by_loss, ratio, each) and _exceeds(by_loss[:-1] or by_loss, ratio, 0)


def _larger(peaks: Costs, are_all: bool) -> bool:
    return _exceeds(peaks, *((_LARGER, _FEWEST_MB) if are_all else (_LARGER_ALONE, _FEWEST_MB_ALONE)))


def _exceeds(costs: Costs, ratio: float, amount: float) -> bool:
    before, after = _means(costs)
    return after > max(ratio * before, before + amount)


def _means(costs: Costs) -> tuple[float, float]:
    return fmean(before.value for before, _ in costs), fmean(after.value for _, after in costs)
