"""The examples in the README and the manual run as they stand."""

import re
import shlex
from pathlib import Path

import pytest

import ketfit as kf

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIALS = [page for page in PAGES if page.stem.startswith("tutorial")]


def blocks_of(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text("utf-8"))


def blocks(*languages):
    return [
        pytest.param(body, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, (language, body) in enumerate(blocks_of(page))
        if language in languages and page not in TUTORIALS
    ]


@pytest.fixture(autouse=True)
def folder_with_counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kf.write(kf.simulate("bell", noise=0.05), "counts.csv")


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples(code):
    exec(code, {})


@pytest.mark.parametrize("script", blocks("sh"))
def test_commands(script, command):
    lines = [shlex.split(line, comments=True) for line in script.splitlines() if line.startswith("ketfit ")]
    targets = re.findall(r"(?m)^make (\w+)", script)
    assert lines or targets
    assert all(f"\n{target}:" in (ROOT / "Makefile").read_text() for target in targets)
    for words in lines:
        command(*words[1:])


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_goes_from_its_data_to_its_figure(page, command):
    names = {}
    for language, body in blocks_of(page):
        if language == "csv":
            Path(re.search(r"as `(\w+\.csv)`", page.read_text("utf-8"))[1]).write_text(body)
        elif language == "sh":
            command(*shlex.split(body)[1:])
        else:
            exec(body, names)
    assert names["fit"].converged and Path(f"{page.stem}.png").stat().st_size > 10_000


@pytest.mark.parametrize("text", blocks("csv", "json", "text"))
def test_file_examples(text, write):
    data = kf.read(write(text))
    fit = kf.fit_process(data) if data.inputs else kf.fit_state(data)
    assert fit.converged
    if data.dims == (2,):
        assert [fit.expect(letter).fitted for letter in "XYZ"] == pytest.approx([0.2, 0.4, 0.6], abs=2e-3)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_api_page_has_every_public_name():
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs/api.md").read_text("utf-8")))))
    assert {*kf.__all__, *kf.plots.__all__} - words == {"__version__"}
