"""Which machine this is, and how much of it this job may use."""

import os
import platform
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil

CALIBRATION = "calibration_seconds"
"""The key of a record's machine that says how fast it was just then."""
WAITED = "waited_seconds"
"""And the one that says how much of its `seconds` other processes had all the cores."""

_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@cache
def machine() -> dict[str, Any]:
    """No host or user name: results get published."""
    processor = platform.machine()
    with suppress(OSError):
        named = re.search(r"model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text())
        processor = named[1] if named else processor
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processor,
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
    }


@cache
def visible_gpus() -> str:
    """The models of the NVIDIA GPUs that this job may use, or nothing. Asking torch would take seconds."""
    query = ["nvidia-smi", "--query-gpu=uuid,name", "--format=csv,noheader"]
    try:
        listed = subprocess.run(query, capture_output=True, text=True, check=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
    gpus = [line.split(", ", 1) for line in listed.splitlines() if ", " in line]
    if (allowed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = [name.strip() for name in allowed.split(",")]
        slices, ids = "MIG-" in allowed, tuple(name for name in names if name.startswith("GPU-"))
        gpus = [
            gpu for place, gpu in enumerate(gpus) if str(place) in names or gpu[0].startswith(ids) or slices
        ]
    return " + ".join(sorted({name for _, name in gpus}))


def memory_bytes() -> int:
    """The machine's memory, or the job's limit under Slurm, Docker or Kubernetes."""
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _cgroup_memory())])


def free_memory_bytes() -> int:
    """What this job can still allocate."""
    return min(
        [psutil.virtual_memory().available, *(max(limit - used, 0) for limit, used in _cgroup_memory())]
    )


def _cgroup_memory() -> Iterator[tuple[int, int]]:
    """Limit and use of each cgroup above this process: Slurm limits the job, and runs the process in a step."""
    try:
        memberships = [line.split(":", 2) for line in _OWN_CGROUPS.read_text().splitlines()]
    except OSError:
        return
    for _, controllers, own in memberships:
        if not controllers:
            root, limit, usage, prefix = _CGROUPS, "memory.max", "memory.current", ""
        elif "memory" in controllers.split(","):
            root, limit, usage, prefix = (
                _CGROUPS / "memory",
                "memory.limit_in_bytes",
                "memory.usage_in_bytes",
                "total_",
            )
        else:
            continue
        for group in (Path(own), *Path(own).parents):
            folder, used = root / group.relative_to("/"), 0
            with suppress(OSError, ValueError):
                used = int((folder / usage).read_text())
                # Cached files count as used, and give way when the memory is needed.
                cached = re.findall(
                    rf"^{prefix}(?:in)?active_file (\d+)", (folder / "memory.stat").read_text(), re.M
                )
                used -= sum(map(int, cached))
            with suppress(OSError, ValueError):  # a group without a limit has no file, or the word "max"
                yield int((folder / limit).read_text()), used
