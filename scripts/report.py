"""Printing tables and saving figures."""

from pathlib import Path
from time import perf_counter

FIGURES = Path("figures")


def print_table(title, rows):
    """`rows` maps each row's name to its cells, by column. The result is Markdown."""
    columns = list(dict.fromkeys(column for cells in rows.values() for column in cells))
    lines = [["", *columns]]
    for name, cells in rows.items():
        values = (cells.get(column, "") for column in columns)
        lines.append([str(name), *(f"{v:.5g}" if isinstance(v, float) else str(v) for v in values)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")


def save_figure(figure, name):
    FIGURES.mkdir(exist_ok=True)
    figure.savefig(FIGURES / name, dpi=100)
    print(f"\nWrote {FIGURES / name}")


def best_time(call, seconds=0.3):
    """The least time of as many calls as fit in `seconds`, and the last result."""
    times = []
    while sum(times) < seconds:
        start = perf_counter()
        result = call()
        times.append(perf_counter() - start)
    return min(times), result
