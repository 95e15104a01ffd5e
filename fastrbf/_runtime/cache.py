"""The disk cache of compiled kernels: one file each, used only if it is current and whole."""

import functools
import hashlib
import re
import sys
from dataclasses import dataclass
from importlib.util import resolve_name
from pathlib import Path

import numba

from .files import replacing

_IMPORT = re.compile(rb"^from (\.[\w.]*|fastrbf[\w.]*) import (\w*)", re.MULTILINE)


@functools.cache
def source_digest(name: str) -> bytes | None:
    """A hash of the module `name` and of all the fastrbf modules that it imports, in turn.

    A kernel's callees and constants can come from nowhere else. None if a source is unreadable.
    """
    module = sys.modules[name]
    try:
        source = Path(module.__file__ or "").read_bytes()
    except (AttributeError, OSError):
        return None
    digest = hashlib.sha256(source + numba.__version__.encode())
    for origin, member in _IMPORT.findall(source):
        parent = resolve_name(origin.decode(), module.__package__)
        child = f"{parent}.{member.decode()}"
        if (part := source_digest(child if child in sys.modules else parent)) is None:
            return None
        digest.update(part)
    return digest.digest()


@dataclass(frozen=True)
class CacheFile:
    """A checksum, then the payload. The checksum covers `digest`, so stale counts as damaged."""

    path: Path
    digest: bytes

    def _checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(self.digest + payload).digest()

    def read(self) -> bytes | None:
        contents = self.path.read_bytes()
        checksum, payload = contents[:32], contents[32:]
        return payload if checksum == self._checksum(payload) else None

    def write(self, payload: bytes) -> None:
        with replacing(self.path) as file:
            file.write(self._checksum(payload) + payload)
