"""Progress bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(shown: bool, stage: str, unit: str, total: int | None = None) -> Iterator[Callable]:
    """Yields a function to call after each `unit` of work, with a note if there is one."""
    if not shown:
        yield lambda note="": None
        return
    from tqdm.auto import tqdm

    with tqdm(desc=stage, unit=f" {unit}s", total=total) as bar:
        yield lambda note="": (bar.set_postfix_str(note, refresh=False), bar.update())
