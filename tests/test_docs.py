import re
from pathlib import Path

import pytest

import fastrbf

ROOT = Path(__file__).parents[1]
PAGES = {p: p.read_text("utf-8") for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in PAGES[p]], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL)
    assert examples
    exec(compile("\n".join(examples), page.name, "exec"), {})


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for name, anchor in re.findall(r"\]\(([\w/]+\.md)#?([\w-]*)\)", text):
            headings = re.findall(r"^#+ (.*)", PAGES[page.parent / name], re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in ["", *slugs], (page.name, name, anchor)


def test_the_api_page_has_every_public_name():
    assert not [name for name in fastrbf.__all__ if f"`{name}" not in PAGES[ROOT / "docs/api.md"]]
