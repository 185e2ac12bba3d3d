"""The site, built from a copy of the book and read in Chromium with no kernel and no network."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
from browser import chromium, needs, new_page, photograph, serving
from PIL import Image
from playwright.sync_api import expect

pytestmark = [pytest.mark.slow, pytest.mark.browser]
ROOT = Path(__file__).parent.parent
PAGES = [path.relative_to(ROOT / "nbs").with_suffix(".html") for path in sorted(ROOT.glob("nbs/*/**/*.ipynb"))]
CHAPTERS = [page for page in PAGES if page.parts[0] == "book"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    needs("quarto")
    folder = tmp_path_factory.mktemp("book")
    for name in ("nbs", "ttsbook"):
        shutil.copytree(ROOT / name, folder / name, symlinks=True)
    for name in ("pyproject.toml", "_quarto.yml"):
        shutil.copy(ROOT / name, folder)
    environment = {name: value for name, value in os.environ.items() if name != "IN_TEST"}
    subprocess.run([Path(sys.executable).with_name("nbdev-docs")], cwd=folder, env=environment, check=True)
    return folder / "_docs"


@pytest.fixture(scope="module")
def reader(site):
    with chromium() as browser, serving(["http.server", "{port}", "--bind", "127.0.0.1"], cwd=site) as address:
        yield browser, address


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.links, self.needed, self.ids = [], [], set()
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.ids.add(attributes.get("id"))
        if target := attributes.get("href") or attributes.get("src"):
            (self.links if tag == "a" else self.needed).append(target)


def test_links_lead_somewhere_and_nothing_is_loaded_from_outside(site):
    pages, broken = {path: Page(path) for path in [site / "index.html", *(site / each for each in PAGES)]}, []
    for path, page in pages.items():
        assert [target for target in page.needed if re.match("https?:|//", target)] == [], path.name
        for link in map(urlsplit, set(page.links + page.needed)):
            target = Path(os.path.normpath(path.parent / unquote(link.path))) if link.path else path
            missing = link.fragment and target in pages and unquote(link.fragment) not in pages[target].ids
            if not link.scheme and (missing or not target.exists() or target.suffix == ".ipynb"):
                broken.append((path.name, link.geturl()))
    assert broken == []


def test_the_sidebar_has_every_page_once(site):
    sidebar = re.findall(
        r'href="\./(\S+\.html)" class="sidebar-item-text', (site / "index.html").read_text(encoding="utf-8")
    )
    assert sorted(sidebar) == sorted(["index.html", *map(str, PAGES)])


def test_search_finds_a_chapter(site, reader):
    assert not any(
        "showStored" in entry["text"]
        for entry in json.loads((site / "search.json").read_text(encoding="utf-8"))
        if "ui/view.html" not in entry["href"]
    )
    page = new_page(reader[0])
    page.goto(reader[1])
    page.locator("#quarto-search button").click()
    page.locator(".aa-Input").fill("Griffin")
    expect(page.locator(".aa-Panel")).to_contain_text("Waveforms, spectrograms and mels")
    assert page.problems == []


PLAY = "async audio => { await audio.play(); audio.pause(); return audio.duration }"
CODE_IS_CUT = "[...document.querySelectorAll('pre.sourceCode')].some(pre => pre.scrollWidth > pre.clientWidth + 1)"
SCROLLS_SIDEWAYS = "document.documentElement.scrollWidth > innerWidth"


def test_the_first_page_speaks_and_leads_to_the_chapters(reader):
    page = new_page(reader[0])
    page.goto(reader[1])
    expect(page.locator(".ttsbook")).to_contain_text("losing its voice")
    assert [audio.evaluate(PLAY) > 0.5 for audio in page.locator(".ttsbook audio").all()] == [True] * 3

    in_view = page.locator("#quarto-sidebar a.sidebar-link[href]:visible")
    names = [link.get_attribute("href").rpartition("/")[2] for link in in_view.all()]
    assert [name for name in names if name[:1].isdigit()] == [chapter.name for chapter in CHAPTERS]
    assert "keep.html" not in names, "the internals should be collapsed"
    photograph(page.locator("body"), "site")

    page.get_by_role("link", name="Start with chapter 1").click()
    expect(page.locator("h1.title")).to_contain_text("1. A speech language model")
    assert page.problems == []


def brightness(element):
    """The median and the range of an element's grey levels, from 0 to 255, as it is drawn."""
    pixels = np.array(Image.open(io.BytesIO(element.screenshot())).convert("L"))
    return np.median(pixels), np.ptp(pixels)


@pytest.mark.parametrize(("scheme", "width"), [("light", 1360), ("dark", 1360), ("light", 390)])
def test_each_chapter_has_a_clip_that_plays_and_diagrams_that_can_be_read(reader, scheme, width):
    page = new_page(reader[0], scheme)
    page.set_viewport_size({"width": width, "height": 900})
    for chapter in CHAPTERS:
        page.goto(f"{reader[1]}/{chapter}")
        expect(page.locator(".ttsbook audio").first).to_be_attached()
        assert page.locator(".ttsbook audio").first.evaluate(PLAY) > 0.2, chapter

        diagrams = page.locator("img.diagram").all()
        assert diagrams, chapter
        for diagram in diagrams:
            text_size = 13 * diagram.bounding_box()["width"] / 400
            background, contrast = brightness(diagram)
            assert text_size >= 10 and contrast > 150 and (background < 100) == (scheme == "dark"), chapter

        expect(page.locator("details:has-text('Solution') pre").first).to_be_hidden()
        assert not page.evaluate(SCROLLS_SIDEWAYS), chapter
        assert width == 390 or not page.evaluate(CODE_IS_CUT), chapter
        photograph(page.locator("main"), f"{chapter.stem}-{scheme}-{width}")
    assert page.problems == []


def test_no_page_has_a_stub_or_a_dead_slider(site):
    for name in PAGES:
        text = (site / name).read_text(encoding="utf-8")
        assert not re.search(r"__main__\.[A-Z]|Exported source|>interact\(", text), name


def test_on_a_phone_no_page_scrolls_sideways_and_every_stored_view_draws_and_plays(site, reader):
    page = new_page(reader[0])
    page.set_viewport_size({"width": 390, "height": 800})
    kinds = set()
    too_wide = []
    for name in [Path("index.html"), *PAGES]:
        page.goto(f"{reader[1]}/{name}")
        stored = re.findall(r'<div data-ttsbook="(\w+)"', (site / name).read_text(encoding="utf-8"))
        kinds.update(stored)
        expect(page.locator(".ttsbook")).to_have_count(len(stored))
        expect(page.locator(".ttsbook .error:not(:empty)")).to_have_count(0)
        assert all(audio.evaluate(PLAY) > 0.1 for audio in page.locator("audio[src]").all()), name
        if page.evaluate(SCROLLS_SIDEWAYS):
            too_wide.append(name)
    assert too_wide == []
    assert len(kinds) == 10 and page.problems == []
