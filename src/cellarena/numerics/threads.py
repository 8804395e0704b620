"""Threads for kernels. Work is split by the data and never by the thread count, so results do not vary."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# A new thread starts from the default, so nested parallel work runs in place.
_threads = ContextVar("threads", default=1)
_counting = threading.Lock()
_limits: list[Any] = []


def thread_count() -> int:
    return _threads.get()


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    token = _threads.set(count)
    try:
        yield
    finally:
        _threads.reset(token)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread: its rounding may depend on how it splits a product.

    The setting is the whole process's, so the first thread in changes it and the last one out restores it.
    """
    blas = _blas()
    with _counting:
        _limits.append(_limits[0] if _limits else blas.limit(limits=1))
    try:
        yield
    finally:
        with _counting:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


@contextmanager
def blas_restored() -> Iterator[None]:
    with _blas().limit(limits=None):
        yield


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    items = list(items)
    if thread_count() == 1 or len(items) < 2:
        return [function(item) for item in items]
    with serial_blas():
        return list(_pool(thread_count(), os.getpid()).map(function, items))


def spans(length: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `length`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, max(size, 1))]


@cache
def _pool(threads: int, _process: int) -> ThreadPoolExecutor:
    """Kept between calls, which are often only milliseconds long. A forked child needs its own."""
    return ThreadPoolExecutor(threads)


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)

    return ThreadpoolController().select(user_api="blas")
