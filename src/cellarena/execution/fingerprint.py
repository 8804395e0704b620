"""The code and the package versions that a result depends on."""

import json
import os
import platform
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from cellarena.base.files import computed_folder, write_own_text
from cellarena.base.hashing import digest
from cellarena.base.sources import sources_of


@dataclass(frozen=True)
class Fingerprint:
    code: str
    versions: dict[str, str]


def fingerprint(file: Path, requires: Iterable[str] = ()) -> Fingerprint:
    """A file's import closure, with the versions of the packages under it and of what those require."""
    sources = sources_of(file)
    installed = _installed()
    waiting = [name for package in (*sources.packages, *requires) for name in distributions_of(package)]
    versions = {"python": platform.python_version()}
    while waiting:
        if (name := waiting.pop()) not in versions and name in installed["versions"]:
            versions[name] = installed["versions"][name]
            waiting += installed["requires"][name]
    return Fingerprint(sources.digest, dict(sorted(versions.items())))


def missing_packages(requires: Iterable[str]) -> tuple[str, ...]:
    return tuple(
        name for name in requires if not (distributions_of(name) or find_spec(name.partition(".")[0]))
    )


def distributions_of(package: str) -> list[str]:
    """The installed distributions behind an import name such as `scvi`, or a name such as `scvi-tools`."""
    installed = _installed()
    names = installed["providers"].get(package, [package])
    return [name for name in map(canonicalize_name, names) if name in installed["versions"]]


@cache
def _installed() -> dict[str, Any]:
    """Reading all package metadata takes a second, so it is kept until a package changes."""
    markers = [
        (entry.name, entry.stat().st_mtime_ns)
        for folder in dict.fromkeys(sys.path)
        if folder and Path(folder).is_dir()
        for entry in os.scandir(folder)
        if entry.name.endswith((".dist-info", ".egg-info"))
    ]
    path = computed_folder() / "environments" / digest(sys.prefix, sorted(markers))
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    installed: dict[str, Any] = {
        "providers": metadata.packages_distributions(),
        "versions": {},
        "requires": {},
    }
    for distribution in metadata.distributions():
        name = canonicalize_name(distribution.name or "")
        # cellarena counts by its source; through its requirements it would bring in every package.
        if name not in installed["versions"] and name != "cellarena":
            installed["versions"][name] = distribution.version
            installed["requires"][name] = _required(distribution)
    with suppress(OSError):  # keeping it only saves time
        write_own_text(path, json.dumps(installed))
    return installed


def _required(distribution: metadata.Distribution) -> list[str]:
    names: list[str] = []
    for line in distribution.requires or ():
        with suppress(InvalidRequirement):
            requirement = Requirement(line)
            if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
                names.append(canonicalize_name(requirement.name))
    return names
