"""Refusing a job that cannot fit in memory, before the system kills the process."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_ALWAYS_FITS = 2**26  # bytes; asking the system would take a share of so small a job's time
_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def _cgroup_limits() -> Iterator[int]:
    """The limits of this process's control group and its ancestors, in version 1 or 2."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, name = line.split(":", 2)
        if not controllers:
            root, file = _CGROUPS, "memory.max"
        elif "memory" in controllers.split(","):
            root, file = _CGROUPS / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = PurePosixPath(name.lstrip("/"))
        for folder in group, *group.parents:
            with suppress(OSError, ValueError):  # hidden by a container, or "max"
                yield int((root / folder / file).read_text())


def memory_left() -> int:
    """The bytes that the machine, its control groups and `ulimit` still allow this process."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    private = used.rss - getattr(used, "shared", 0)  # pages of mapped files can be dropped
    left = min([psutil.virtual_memory().total, *_cgroup_limits()]) - private
    if hasattr(process, "rlimit"):
        for resource, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                left = min(left, limit - taken)
    return max(int(left), 0)


def require_room(size: float, left: float, what: str, way_out: str, kind: str = "memory") -> None:
    """Raise `MemoryError` unless `size` bytes fit in those `left`, with a tenth to spare."""
    if size > 0.9 * left:
        raise MemoryError(
            f"{what} needs {size / 1e9:,.1f} GB of {kind}, and this process can have "
            f"{left / 1e9:,.1f} GB more. {way_out}"
        )


def require_memory(size: float, what: str, way_out: str) -> None:
    """`require_room` in the host's memory."""
    if size > _ALWAYS_FITS:
        require_room(size, memory_left(), what, way_out)
