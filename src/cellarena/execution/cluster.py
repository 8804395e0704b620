"""A Dask cluster. Its threads hand each call to a process of their own, as the local machine does."""

import pickle
import threading
import uuid
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Protocol, TypeVar

from cellarena.base.errors import InputError, MethodFailed

_CONNECT_SECONDS, _WORKER_SECONDS = 10, 60
_SECONDS_BETWEEN_CHECKS = 5


class ClusterLost(InputError):
    """No call can succeed any more."""


class Stoppable(Protocol):
    def stop(self) -> None: ...


Kept = TypeVar("Kept", bound=Stoppable)

_kept: dict[int, tuple[str, Any]] = {}


class Cluster:
    def __init__(self, address: str, run: str | None = None) -> None:
        """The clients of one `run` share the workers' warm processes."""
        self._address, self.run = address, run or uuid.uuid4().hex[:12]
        try:
            from distributed import Client
        except ImportError:
            raise InputError('--scheduler needs Dask: install the extra with pip install ".[dask]"') from None
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
        try:
            self._require_a_worker()
        except InputError:
            self._client.close()
            raise

    @property
    def threads(self) -> int:
        return sum(self._client.nthreads().values())

    def close(self, *, release: bool = True) -> None:
        if release:
            with suppress(OSError, AttributeError):  # a client that has lost its scheduler raises either
                self._client.run(_release, self.run, on_error="ignore")
        self._client.close()

    def on_each_worker(self, function: Callable[..., Any]) -> list[Any]:
        self._require_a_worker()
        call = pickle.dumps((function, ()))
        return list(self._client.run(_unpacked, call, None, on_error="ignore").values())

    def share(self, value: Any) -> Any:
        """A handle for a large argument of several calls. The scheduler can restore it if a worker dies."""
        return self._submit(bytes, pickle.dumps(value, protocol=5))

    def submit(self, function: Callable[..., Any], *args: Any, shared: Any = None) -> Any:
        """`function(run, *args)` on a worker, with the value of `shared` as a last argument if there is one."""
        return self._submit(_unpacked, pickle.dumps((function, (self.run, *args)), protocol=5), shared)

    def finished(self, futures: Collection[Any]) -> Iterator[Any]:
        """As they finish. Dask itself would wait for ever once the last worker is gone."""
        done: SimpleQueue[Any] = SimpleQueue()
        for future in futures:
            future.add_done_callback(done.put)
        left = len(futures)
        while left:
            try:
                yield done.get(timeout=_SECONDS_BETWEEN_CHECKS)
                left -= 1
            except Empty:
                self._require_a_worker()

    def result(self, future: Any) -> Any:
        """Dask runs a call again if its worker dies, and gives up after a few deaths."""
        from distributed import CancelledError, KilledWorker

        try:
            return next(self.finished([future])).result()
        except CancelledError:
            raise ClusterLost(f"the scheduler at {self._address} has gone") from None
        except KilledWorker:
            raise MethodFailed("the cluster's workers died each time that they ran it") from None
        except ImportError as error:
            raise InputError(
                f"the cluster's workers need the same installation of cellarena: {error}"
            ) from None

    def _require_a_worker(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except OSError:
            raise ClusterLost(
                f"the scheduler at {self._address} has had no worker for {_WORKER_SECONDS} s"
            ) from None

    def _submit(self, function: Callable[..., Any], *args: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "Sending large graph"
            )  # scattered data would not survive a death
            return self._client.submit(function, *args, pure=False)


def kept_by_thread(
    run: str, make: Callable[[], Kept], usable: Callable[[Kept], bool] = lambda _: True
) -> Kept:
    """What this thread of a Dask worker keeps between the calls of one run. Another run may have other code."""
    thread = threading.get_ident()
    owner, kept = _kept.get(thread, (None, None))
    if kept is None or owner != run or not usable(kept):
        if kept:
            kept.stop()
        _kept[thread] = run, make()
    return _kept[thread][1]


def _unpacked(call: bytes, shared: bytes | None) -> Any:
    """Calls travel as bytes, or Dask would search and rebuild their dataclasses."""
    function, args = pickle.loads(call)
    return function(*args) if shared is None else function(*args, pickle.loads(shared))


def _release(run: str) -> None:
    for thread, (owner, kept) in list(_kept.items()):
        if owner == run:
            del _kept[thread]
            kept.stop()
