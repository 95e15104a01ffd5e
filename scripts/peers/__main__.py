"""Compare with the peers, and rewrite the tables and the chart in the docs.

The docs are left alone with `-k PATTERN`, which runs only the matching cases, and without the
folder of tables in `DATA`, whose cases are then missing.
"""

import json
import re
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from matplotlib.figure import Figure

from . import large
from .cases import DATA

DOCS = Path(__file__).parents[2] / "docs"
PACKAGES = "numpy", "scipy", "numba", "scikit-learn", "fastcan", "ferreus_rbf"


def run(options):
    with tempfile.TemporaryDirectory() as folder:
        output, cases = Path(folder, "times.json"), Path(__file__).with_name("bench_peers.py")
        command = [sys.executable, "-m", "pytest", "-q", cases, "--benchmark-quiet", *options]
        subprocess.run([*command, f"--benchmark-json={output}"], check=True)
        return json.loads(output.read_text())


def rows(results):
    """For each case: our best time, the fastest peer, and its best time."""
    cases = {}
    for entry in results["benchmarks"]:
        info = entry["extra_info"]
        cases.setdefault(info["case"], []).append((entry["stats"]["min"], info["contender"]))
    for name, times in cases.items():
        theirs, peer = min(pair for pair in times if pair[1] != "fastrbf")
        yield name, min(time for time, who in times if who == "fastrbf"), peer, theirs


def duration(seconds):
    for unit, size in ("s", 1), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= size or unit == "µs":
            return f"{seconds / size:.3g} {unit}"


def table(results):
    cpu, python = results["machine_info"]["cpu"], results["machine_info"]["python_version"]
    vectors = next((v for v in ("avx512f", "avx2") if v in cpu.get("flags", ())), cpu["arch"])
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    lines = [
        f"{cpu['brand_raw']}, {cpu['count']} cores, {vectors.upper()}.",
        f"Python {python}, {packages}.",
        "",
        "| Work | fastrbf | Fastest peer | Its time | Ratio |",
        "|---|--:|---|--:|--:|",
    ]
    for name, ours, peer, theirs in rows(results):
        ratio = f"{theirs / ours:.3g}×" + (" **(we lose)**" if theirs < ours else "")
        lines.append(f"| {name} | {duration(ours)} | {peer} | {duration(theirs)} | {ratio} |")
    infos = [entry["extra_info"] for entry in results["benchmarks"]]
    notes = {info["case"].partition(", fit")[0]: info["note"] for info in infos if "note" in info}
    return "\n".join([*lines, "", *(f"- {case}: {note}." for case, note in notes.items())])


def rewrite(mark, text):
    page, marked = DOCS / "performance.md", rf"(?<=<!-- {mark} -->\n).*(?=<!-- /{mark} -->)"
    old = page.read_text(encoding="utf-8")
    page.write_text(re.sub(marked, text + "\n", old, flags=re.DOTALL), encoding="utf-8")


def chart(results):
    names, ratios = zip(*((r[0], r[3] / r[1]) for r in rows(results)), strict=True)
    figure = Figure(figsize=(9, 0.28 * len(names) + 0.8), layout="constrained")
    ax = figure.subplots()
    colors = ["C0" if ratio >= 1 else "C3" for ratio in ratios]
    bars = ax.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colors)
    ax.bar_label(bars, [f"{ratio:.3g}×" for ratio in ratios], padding=3)
    ax.axvline(1, color="k", linewidth=0.8)
    limits = {"xlim": (min(*ratios, 1) / 4, max(ratios) * 3), "ylim": (len(names) - 0.4, -0.6)}
    ax.set(xscale="log", xlabel="fastest peer's time / fastrbf's time", **limits)
    figure.savefig(DOCS / "performance.png", dpi=90)


if __name__ == "__main__":
    results = run(sys.argv[1:])
    print(text := table(results))
    if len(sys.argv) == 1 and DATA:
        rewrite("peers", text)
        chart(results)
        print(text := "\n".join(large.lines()))
        rewrite("large", text)
