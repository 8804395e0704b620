"""Call methods in this machine's warm workers."""

import math
import time
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cellarena.base.errors import MethodFailed, NotApplicable, TimedOut
from cellarena.base.hashing import digest
from cellarena.base.machine import memory_bytes, visible_gpus
from cellarena.execution import inside
from cellarena.execution.calibration import calibrated_machine
from cellarena.execution.inside import Answer
from cellarena.execution.meter import shared
from cellarena.execution.requests import Job, Run
from cellarena.execution.worker import Worker
from cellarena.plugins.method import Method
from cellarena.plugins.reads import Digests

IMPORT_SECONDS = 120
_PREPARE_SECONDS = 600  # some packages compile their kernels when first imported
_SECONDS_BETWEEN_CALIBRATIONS = 2


@dataclass
class _Station:
    """A worker, with what it has loaded."""

    worker: Worker
    ready: set[Hashable] = field(default_factory=set)
    holding: str | None = None
    machine: dict[str, Any] = field(default_factory=dict)
    calibrated_at: float = -math.inf
    last_plugin: Path | None = None

    def checked(self, answer: Answer, job: Job, held: str) -> Answer:
        """The answer of the call just made, scored, with the memory that was seen from outside."""
        if not answer.changed_input:  # otherwise, and after a failure, the next method gets a fresh copy
            self.holding = held
        peak = max(answer.cost.peak_mb, self.worker.peak_mb - answer.cost.base_mb)
        self.worker.check_memory(answer.cost.base_mb + peak)  # a spike can fall between two samples
        output = job.scoring(answer.output) if job.scoring else answer.output
        gpus = visible_gpus() if job.method.may_use_gpu else ""
        machine = self.machine | ({"gpu": gpus} if gpus else {})
        return replace(answer, output=output, cost=replace(answer.cost, peak_mb=peak), machine=machine)

    def files_read(self) -> Digests:
        return self.worker.call(inside.further_files, seconds=IMPORT_SECONDS) if self.worker.alive else {}


class LocalExecutor:
    def __init__(self, threads: int, memory_mb: float | None) -> None:
        self.threads, self.memory_mb = threads, memory_mb or default_memory_mb()
        # One worker per plugin folder: two folders may hold modules of the same name.
        self._stations: dict[Path, _Station] = {}
        self._no_warm_up: set[Hashable] = set()

    def stop(self) -> None:
        while self._stations:
            self._stations.popitem()[1].worker.stop()

    def gpus(self) -> str:
        return visible_gpus()

    def call(self, job: Job, given: Any, run: Run) -> Answer:
        """A refusal and a timeout may be cached too, so they also carry the files that were read."""
        station, held = self._station_holding(job, given)
        before = station.files_read()
        try:
            answer = station.worker.call(inside.run, job.method, run.seed, run.params, seconds=job.seconds)
        except (NotApplicable, TimedOut) as refusal:
            vars(refusal)["files_read"] = station.files_read() or before
            raise
        return station.checked(answer, job, held)

    def batch(self, job: Job, given: Any, runs: Sequence[Run]) -> dict[int, Answer]:
        """What the batch form delivers before any failure, by the index of the run."""
        answers: dict[int, Answer] = {}
        with suppress(MethodFailed, NotApplicable):
            station, held = self._station_holding(job, given)
            arguments = [{"seed": run.seed, **run.params} for run in runs]
            station.worker.call(inside.start_batch, job.method, arguments, seconds=IMPORT_SECONDS)
            for _ in runs:
                station.holding = None
                index, answer = station.worker.call(inside.next_of_batch, job.method, seconds=job.seconds)
                if index in answers or index not in range(len(runs)):
                    return {}  # its other indices cannot be trusted either
                answers[index] = station.checked(answer, job, held)
        costs = [answer.cost for answer in answers.values()]
        return {index: replace(answer, cost=shared(costs)) for index, answer in answers.items()}

    def _station_holding(self, job: Job, given: Any) -> tuple[_Station, str]:
        station = self._warm_station(job.method, job.seconds)
        wanted, held, station.holding = digest(given), station.holding, None
        if held != wanted:
            station.worker.call(inside.hold, job.method.kind, given, seconds=IMPORT_SECONDS)
        if time.monotonic() > station.calibrated_at + _SECONDS_BETWEEN_CALIBRATIONS:
            station.machine = station.worker.call(calibrated_machine, seconds=IMPORT_SECONDS)
            station.calibrated_at = time.monotonic()
        return station, wanted

    def _warm_station(self, method: Method, seconds: float) -> _Station:
        assert method.source is not None
        folder, plugin = method.source.entry.parent, method.source.file
        last = self._stations.get(folder)
        # Modules may keep what they read, so a plugin that reads files takes the worker for its own.
        if last and last.last_plugin and last.last_plugin != plugin and last.files_read():
            self._stations[last.last_plugin] = self._stations.pop(folder)
        place = plugin if plugin in self._stations else folder
        station = self._stations.get(place)
        if station is None or not station.worker.alive:
            if station:
                station.worker.stop()
            station = self._stations[place] = _Station(Worker(threads=self.threads, memory_mb=self.memory_mb))
        station.last_plugin = plugin
        if method.key not in station.ready:
            station.worker.call(inside.prepare, method, seconds=_PREPARE_SECONDS)
            # A command starts afresh each time, so nothing of it can be warmed.
            if not (method.slow or method.source.is_command or method.key in self._no_warm_up):
                with suppress(MethodFailed):
                    station.worker.call(inside.warm_up, method, seconds=min(seconds, _PREPARE_SECONDS))
                if not station.worker.alive:  # it may yet cope with the real input
                    self._no_warm_up.add(method.key)
                    return self._warm_station(method, seconds)
            station.ready.add(method.key)
        return station


def default_memory_mb(processes: int = 1) -> float:
    return 0.7 * memory_bytes() / 1e6 / processes
