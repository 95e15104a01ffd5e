"""Install into clean environments outside the checkout, and run the README's first example and
one of the gallery's.

A wheel gets the oldest dependencies that `pyproject.toml` allows, and the last commit, by its git
URL, gets the newest. Each also runs read-only, and then runs the tests, unless it is
given `--no-tests`.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    subprocess.run(command, check=True, **options)


def check(folder, requirements):
    run(sys.executable, "-m", "venv", folder / "env")
    python = folder / "env" / "bin" / "python"
    run(python, "-m", "pip", "install", "-q", *requirements[0])
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    example = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)[0]
    env = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "NUMBA_CACHE_DIR")}

    # Permissions bind root only once it gives up the right to override them.
    drop = [] if os.geteuid() else ["setpriv", "--bounding-set=-dac_override"]
    locked = {"HOME": str(folder / "env"), "XDG_CACHE_HOME": str(folder / "env")}
    run("chmod", "-R", "a-w,a+rX", folder)
    try:
        run(*drop, python, "-c", example, cwd=folder, env=env | locked)
    finally:
        run("chmod", "-R", "u+w", folder)
    if list(folder.rglob("*.nbi")):
        raise SystemExit("The read-only run wrote a cache, so it was not read-only.")
    run(python, "-c", example, cwd=folder, env=env)

    run(python, "-m", "pip", "install", "-q", *requirements[1])
    script = shutil.copy(ROOT / "docs/examples/plot_05_terrain.py", folder)
    run(python, script, cwd=folder, env=env | {"MPLBACKEND": "Agg"})
    if "--no-tests" in sys.argv:
        return
    for name in "tests", "scripts", "docs":
        shutil.copytree(ROOT / name, folder / name)
    for name in "pyproject.toml", "README.md", "CHANGELOG.md", "CONTRIBUTING.md":
        shutil.copy(ROOT / name, folder)
    run(python, "-m", "pytest", "-q", cwd=folder, env=env)


if __name__ == "__main__":
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    optional = extras["plot"] + extras["dask"]
    tools = [requirement for requirement in extras["test"] if not requirement.startswith("fastrbf")]
    oldest, oldest_optional = (
        [requirement.replace(">=", "==") for requirement in requirements]
        for requirements in (project["dependencies"], optional)
    )
    url = f"git+{ROOT.resolve().as_uri()}"
    with tempfile.TemporaryDirectory() as built:
        run(sys.executable, "-m", "build", "--outdir", built, ROOT, stdout=subprocess.DEVNULL)
        wheel = next(Path(built).glob("*.whl"))
        for requirements in (
            ([wheel, *oldest], [*tools, *oldest, *oldest_optional]),
            ([url], [*tools, *optional]),
        ):
            with tempfile.TemporaryDirectory() as folder:
                check(Path(folder), requirements)
