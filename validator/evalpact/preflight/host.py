"""Whether this machine is what `environment.requires` asks for."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from evalpact.contract.types import HostRequires
from evalpact.rig import Finding

_SYSTEMS = {"darwin": "macos", "win32": "windows"}
_CGROUP = Path("/sys/fs/cgroup")
_GPUS = Path("/proc/driver/nvidia/gpus")


def host_findings(requires: HostRequires) -> Iterator[Finding]:
    if requires.os:
        system = _SYSTEMS.get(sys.platform, sys.platform)
        yield _finding("os", system == requires.os, f"needs {requires.os}; this host is {system}")
    for capability, unit, needed, measure in (
        ("cpus", "cores", requires.cpus, _cpus),
        ("memory", "GiB", requires.memory_gib, _memory_gib),
        ("gpus", "NVIDIA GPUs", requires.gpus, _gpus),
    ):
        if needed:
            found = measure()
            has = "does not say how much it has" if found is None else f"has {found:.4g}"
            met = None if found is None else found >= needed
            yield _finding(capability, met, f"needs {needed:g} {unit}; this host {has}")
    if requires.programs:
        missing = [name for name in requires.programs if shutil.which(name) is None]
        where = "not on the PATH" if missing else "on the PATH"
        yield _finding(
            "programs", not missing, f"{where}: {', '.join(missing or requires.programs)}"
        )


def _finding(capability: str, met: bool | None, evidence: str) -> Finding:
    fix = None if met else "run on a host that meets environment.requires"
    return Finding(
        "environment",
        capability,
        "inconclusive" if met is None else "supported" if met else "unsupported",
        evidence,
        fix,
    )


def _cpus() -> float | None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = _container_limit("cpu.max")
    return min(cores, quota[0] / quota[1]) if cores and quota else cores


def _memory_gib() -> float | None:
    if not hasattr(os, "sysconf"):
        return None
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([installed, *_container_limit("memory.max")]) / 2**30


def _gpus() -> int:
    installed = len(list(_GPUS.glob("*")))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return installed
    return min(installed, sum(name.strip() not in ("", "-1") for name in visible.split(",")))


def _container_limit(name: str) -> list[int]:
    path = _CGROUP / name
    words = path.read_text().split() if path.exists() else []
    return [] if "max" in words else [int(word) for word in words]
