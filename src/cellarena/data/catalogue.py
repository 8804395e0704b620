"""The public data sets that cellarena knows."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Archive:
    """One download, and the sets that come out of it."""

    url: str
    folder: str
    sets: Mapping[str, Mapping[str, Any]]
    packing: str = "rds_zip"
    """A zip of `NAME.rds` files, "sweeps_zip" if each holds several captures, or a format of `convert`."""
    checksum: str | None = None
    megabytes: int = 0
    """Zero where it is not known."""


def archives() -> list[Archive]:
    return [Archive(**entry) for entry in _catalogue()["archives"]]


def labelling_technique(name: str) -> str | None:
    listed = {key: facts.get("technique") for archive in archives() for key, facts in archive.sets.items()}
    return (listed | _catalogue()["techniques"]).get(name)


@cache
def _catalogue() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
