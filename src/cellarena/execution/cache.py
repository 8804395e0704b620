"""A content-addressed store on disk that processes can share."""

import fcntl
import inspect
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import xxhash
from threadpoolctl import threadpool_limits

from cellarena.base.files import atomically, writable_computed_folder
from cellarena.base.hashing import Hashed, digest
from cellarena.execution.fingerprint import fingerprint

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_CHECKSUM_BYTES = 16
_CASES_IN_MEMORY = 3


def results_folder() -> Path:
    return writable_computed_folder() / "results"


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._recent: dict[str, Any] = {}

    def get(self, key: str) -> Any:
        """The stored value, or None if there is none or it is damaged."""
        if key in self._recent:
            return self._kept(key, self._recent.pop(key))
        try:
            content = memoryview(self._path(key).read_bytes())
            if _checksum(key, content[_CHECKSUM_BYTES:]) != content[:_CHECKSUM_BYTES]:
                return None
            return self._kept(key, pickle.loads(content[_CHECKSUM_BYTES:]))
        except (OSError, pickle.UnpicklingError, ImportError, AttributeError):
            return None

    def has(self, key: str) -> bool:
        return self._path(key).is_file()

    def put(self, key: str, value: object) -> None:
        payload = pickle.dumps(self._kept(key, value), protocol=5)
        with atomically(self._path(key)) as scratch, scratch.open("wb") as file:
            file.write(_checksum(key, payload))
            file.write(payload)

    def remember(
        self, function: Callable[Parameters, Result], /, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> Result:
        """The function's result, computed once for this content of its arguments, source and packages."""
        key = digest(identity_of(function), args, kwargs)
        if (value := self.get(key)) is None:
            with threadpool_limits(1):
                value = function(*args, **kwargs)
            self.put(key, value)
        return value

    @contextmanager
    def turn(self, key: str) -> Iterator[None]:
        """Wait until no other process is in a turn of this key, so that only one computes what all need."""
        self._path(key).parent.mkdir(parents=True, exist_ok=True)
        with self._path(key).with_suffix(".lock").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def _kept(self, key: str, value: Any) -> Any:
        """Hold the last few cases in memory, since each is asked for once per method."""
        if isinstance(value, Hashed):
            self._recent[key] = value
            if len(self._recent) > _CASES_IN_MEMORY:
                del self._recent[next(iter(self._recent))]
        return value

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / key[2:]


def _checksum(key: str, payload: bytes | memoryview) -> bytes:
    hasher = xxhash.xxh3_128(key.encode())
    hasher.update(payload)
    return hasher.digest()


@cache
def identity_of(function: Callable[..., Any]) -> str:
    if "<" in function.__qualname__:
        raise TypeError(f"{function.__qualname__} is not at module level, so its source does not identify it")
    return digest(function.__qualname__, fingerprint(Path(inspect.getfile(function))))
