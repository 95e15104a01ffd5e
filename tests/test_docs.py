import doctest
import inspect
import re
from pathlib import Path

import pytest

import fastrbf
from fastrbf.model.model import Model

ROOT = Path(__file__).parents[1]
FOLDERS_IN_FILES = {
    "u/",
    "y/",
    "parameters/",
    "estimator/",
    "attributes/",
    "history/",
    "std/",
}  # of saved models
PAGES = {
    p: p.read_text("utf-8") for p in [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
}


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in PAGES[p]], ids=lambda p: p.name
)
@pytest.mark.slow
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL)
    assert examples
    exec(compile("\n".join(examples), page.name, "exec"), {})


def test_links_lead_somewhere():
    links = [
        (page, *link)
        for page in PAGES
        for link in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[page])
    ]
    assert len(links) > 30
    for page, name, anchor in links:
        target = (page.parent / name).resolve() if name else page
        assert target.exists(), (page.name, name)
        headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
        slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
        assert anchor in ["", *slugs], (page.name, name, anchor)


def test_named_files_exist():
    names = {n for text in PAGES.values() for n in re.findall(r"`([\w./]+/[\w.]*)`", text)}
    assert len(names) > 10
    places = ROOT, ROOT / "fastrbf"
    assert not [
        n
        for n in names
        if n.endswith((".py", "/"))
        and not any((p / n).exists() for p in places)
        and n not in FOLDERS_IN_FILES
    ]


@pytest.mark.parametrize("name", fastrbf.__all__)
def test_every_name_is_on_the_api_page_and_describes_its_parameters(name):
    assert f"   {name}\n" in PAGES[ROOT / "docs/api.md"]
    described = getattr(fastrbf, "RBFRegressor" if name == "RBFClassifier" else name).__doc__
    for parameter in inspect.signature(getattr(fastrbf, name)).parameters:
        assert re.search(rf"\b{parameter}\b", described), parameter


@pytest.mark.parametrize("name", [*fastrbf.__all__, "Model"])
def test_every_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (examples, *_), runner = (
        doctest.DocTestFinder().find(getattr(fastrbf, name, Model)),
        doctest.DocTestRunner(),
    )
    failed, tried = runner.run(examples)
    assert tried and not failed
