"""Call methods on a Dask cluster, where each thread has the same executor as a local run."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from cellarena.base.errors import MethodFailed
from cellarena.base.hashing import digest
from cellarena.base.machine import visible_gpus
from cellarena.execution.cluster import Cluster, kept_by_thread
from cellarena.execution.inside import Answer
from cellarena.execution.local import LocalExecutor, default_memory_mb
from cellarena.execution.requests import Job, Run
from cellarena.execution.roster import identified
from cellarena.execution.runner import calling_code
from cellarena.plugins.method import Method


class ClusterExecutor:
    def __init__(self, address: str, run: str, threads: int, memory_mb: float | None) -> None:
        self._address, self._run, self._limits = address, run, (threads, memory_mb)
        self._cluster: Cluster | None = None
        self._gpus: str | None = None
        self._input: tuple[str, Any] = ("", None)

    def stop(self) -> None:
        """The workers' processes stay, since the run's other clients may still use them."""
        if self._cluster:
            self._input = ("", None)
            self._cluster.close(release=False)

    def gpus(self) -> str:
        """Those of the workers; the client may have none."""
        if self._gpus is None:
            self._gpus = " | ".join(sorted(set(self._connected().on_each_worker(visible_gpus))))
        return self._gpus

    def call(self, job: Job, given: Any, run: Run) -> Answer:
        return self._remotely("call", job, given, run)

    def batch(self, job: Job, given: Any, runs: Sequence[Run]) -> dict[int, Answer]:
        try:
            return self._remotely("batch", job, given, runs)
        except MethodFailed:
            return {}

    def _connected(self) -> Cluster:
        self._cluster = self._cluster or Cluster(self._address, self._run)
        return self._cluster

    def _remotely(self, action: str, job: Job, given: Any, runs: Run | Sequence[Run]) -> Any:
        cluster = self._connected()
        if self._input[0] != (key := digest(given, job.scoring and job.scoring.digest)):
            self._input = key, cluster.share((given, job.scoring))  # sent once for all the methods of a case
        engine = calling_code(job.method.kind)
        return cluster.result(
            cluster.submit(
                _serve, self._limits, engine, action, replace(job, scoring=None), runs, shared=self._input[1]
            )
        )


class _Checked(LocalExecutor):
    """Results are cached under the client's versions, so a worker with others must not compute them."""

    def __init__(self, threads: int, memory_mb: float | None) -> None:
        from distributed import get_worker

        worker = get_worker()
        allowed = worker.memory_manager.memory_limit
        share = allowed / 1e6 / worker.state.nthreads if allowed else default_memory_mb(worker.state.nthreads)
        super().__init__(threads, memory_mb or share)
        self._matching: set[Hashable] = set()

    def check(self, method: Method, engine: str) -> None:
        if method.key in self._matching:
            return
        assert method.source is not None
        if not (source := method.source.located()).file.is_file():
            raise MethodFailed(f"the cluster's workers need {source.file} under the same path")
        here = identified(method, source).versions
        for name, version in method.versions.items():
            if here.get(name) != version:
                raise MethodFailed(
                    f"a cluster's worker has {name} {here.get(name, 'missing')}, and this run {version}"
                )
        if calling_code(method.kind) != engine:
            raise MethodFailed("a cluster's worker has another version of cellarena or of its packages")
        self._matching.add(method.key)


def _serve(
    run: str,
    limits: tuple[int, float | None],
    engine: str,
    action: str,
    job: Job,
    runs: Any,
    case: tuple[Any, Any],
) -> Any:
    executor = kept_by_thread(run, lambda: _Checked(*limits))
    executor.check(job.method, engine)
    return getattr(executor, action)(replace(job, scoring=case[1]), case[0], runs)
