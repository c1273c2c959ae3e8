"""The book, in a real browser that reaches no network."""

import os
import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import pandas as pd
import pytest
import vitlib_pdf
from bs4 import BeautifulSoup
from playwright.sync_api import expect
from pypdf import PdfReader

from helpers import BIN, ROOT, fake_record, run
from vitlib import load_runs


def users_runs(store):
    for family, scores in (("ViT", (0.1231, 0.1233, 0.1238)), ("CNN", (0.5, 0.6, 0.8))):
        for seed, accuracy in enumerate(scores):
            about = {"family": family, "model": f"my<b>{family}", "experiment": "exp1_kitti"}
            fake_record(store, seed, accuracy, about=about, settings={"weights": family})


CHAPTER = """
from vitlib import Chapter, Claim, Experiment
claim = Claim("mine", "Mine wins", {"family": "ViT"}, {"family": "CNN"})
own = "image_size == 32 and split == 'random'"
chapter = Chapter(Experiment("mine", []), [claim], "Me", shows=own)
chapter.verdicts()
chapter.finish()
"""


pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def book(tmp_path_factory, cache):
    """Built in a copy of the checkout, with no data set."""
    root = tmp_path_factory.mktemp("clone")
    for name in ("book", "notebooks", "results", "docs", "vitlib"):
        shutil.copytree(ROOT / name, root / name, ignore=shutil.ignore_patterns("chapters"))
    for name in ("_config.yml", "_toc.yml"):
        shutil.copy(ROOT / name, root)
    users_runs(root / "runs")
    cells = [nbformat.v4.new_markdown_cell("# Mine"), nbformat.v4.new_code_cell(CHAPTER)]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=cells, metadata=kernel), root / "notebooks/mine.ipynb"
    )
    with (root / "_toc.yml").open("a") as contents:
        contents.write("      - file: chapters/mine\n")
    env = {key: value for key, value in os.environ.items() if not key.startswith("VITLIB_")}
    env |= {"VITLIB_CACHE": str(cache), "HF_HUB_OFFLINE": "1"}
    result = run(BIN / "jupyter-book", "build", "book/", "-W", cwd=root, env=env)
    assert result.returncode == 0, result.stdout[-5000:]
    assert len(load_runs(root / "runs")) == 6  # it trained nothing
    return root / "_build/html"


def test_published_results_are_real_and_small():
    runs = load_runs(ROOT / "results")
    assert len(runs) and not runs["synthetic"].any()
    assert runs.groupby("condition").size().min() >= 3
    assert sum(path.stat().st_size for path in (ROOT / "results").rglob("*")) < 60e6


def test_users_runs_are_shown_apart_from_the_published(book):
    published, _, yours = (
        (book / "chapters/exp1_kitti.html").read_text("utf-8").partition("Your runs")
    )
    assert "my&lt;b&gt;ViT" in yours and "my&lt;b&gt;ViT" not in published
    assert "Reproduce this chapter" in published and "stand-in, not KITTI" not in published
    assert "-p profile laptop -p size all -p task all" in published


def test_a_new_chapter_needs_only_its_notebook_and_a_line_in_the_contents(book):
    claims = pd.read_csv(book / "claims.csv", index_col="key")
    assert claims.loc["mine", "estimate"] == pytest.approx(12.34 - 63.333, abs=0.01)
    assert "chapters/mine.html#claim-mine" in (book / "claims.html").read_text("utf-8")


def test_each_table_downloads_under_its_own_name(book):
    pages = (path.read_text("utf-8") for path in book.glob("chapters/exp*.html"))
    names = [name for text in pages for name in re.findall(r'download="([^"]+\.csv)"', text)]
    assert len(names) == len(set(names)) > 30


@pytest.fixture(scope="module")
def printed(book):
    """This refuses a link whose target is not printed."""
    return vitlib_pdf.documents(book.parents[1])


def test_nothing_that_is_cited_or_tabulated_is_missing_from_print(book, printed):
    both = BeautifulSoup("".join(printed.values()), "html.parser")
    assert not both.select("details") and "Your runs, apart" not in both.text
    rows = {row.text for row in both.select("tr")}
    for name in vitlib_pdf.pages(book.parents[1] / "_toc.yml")[1:]:
        page = BeautifulSoup((book / f"{name}.html").read_text("utf-8"), "html.parser")
        assert {row.text for row in page.select("article tr:not(.vl-screen *)")} <= rows, name
    claims = pd.read_csv(book / "claims.csv")["text"].drop_duplicates()
    assert [text for text in claims if not any(text in row for row in rows)] == []


def test_the_paper_is_short_and_cites_each_figure_and_table(book, printed, chromium):
    vitlib_pdf.print_document(chromium, printed["paper"], book / "p")
    pages = [" ".join(page.extract_text().split()) for page in PdfReader(book / "p").pages]
    assert next(n for n, text in enumerate(pages, 1) if "References" in text) <= 14
    text = " ".join(pages).rpartition("References")[0]
    assert 2000 < len(text.split()) <= 5000
    assert 10 < len(re.findall(r"\[−?[\d.]+, −?[\d.]+\]", text)) <= 50
    assert "Figure 1. When attention wins" in pages[0] + pages[1]
    front = (book / "index.html").read_text("utf-8")
    shown, cited = (set(re.findall(rf'{x}shown-(\w+)"', front)) for x in ('id="', 'href="#'))
    assert shown == cited and len(shown) >= 6


def test_the_supplement_fits_its_pages(book, printed, chromium):
    vitlib_pdf.print_document(chromium, printed["supplement"], book / "s")
    assert len(PdfReader(book / "s").pages) > 20


def test_the_chapters_tell_what_the_paper_does(book):
    claims = pd.read_csv(book / "claims.csv", index_col="key")
    assert "after 10 of 100 epochs" in claims.loc["batch-norm", "sentence"]
    page = BeautifulSoup((book / "chapters/exp1_kitti.html").read_text("utf-8"), "html.parser")
    assert "fragile" in page.select("tr:has(#claim-frozen-small)")[0].text


def test_a_claim_leads_to_its_row_in_its_chapter(book, page):
    page.goto((book / "index.html").as_uri())
    page.locator(".vl-table a", has_text="KITTI small: the frozen ViT").click()
    page.wait_for_url("**/exp1_kitti.html#claim-frozen-small")  # and for the long page to load
    expect(page.locator("#claim-frozen-small")).to_be_in_viewport()


def test_a_phone_shows_verdicts_and_figures_whole_and_a_menu_redraws(book, page):
    page.set_viewport_size({"width": 390, "height": 800})
    for name, selector in (
        ("index", ".vl-badge, .vl-forest circle"),
        ("chapters/exp1_kitti", ".main-svg:visible"),
    ):
        page.goto((book / f"{name}.html").as_uri())
        boxes = [box for each in page.locator(selector).all() if (box := each.bounding_box())]
        assert boxes and all(box["x"] + box["width"] <= 390 for box in boxes)
    figure = page.locator(".vl-figure:has(select)").first
    plotted = "plot => JSON.stringify([plot.data.map(x => x.y), plot.layout.yaxis.range])"
    before = figure.locator(".vl-plot").evaluate(plotted)
    figure.locator("select").select_option(index=1)
    assert figure.locator(".vl-plot").evaluate(plotted) != before


def test_every_page_draws_offline_and_links_hold(book, page):
    page.set_viewport_size({"width": 400, "height": 800})
    figures = 0
    for path in [*book.glob("*.html"), *book.glob("chapters/*.html")]:
        if path.stem in ("search", "genindex"):
            continue
        page.goto(path.as_uri())
        for plot in page.locator(".vl-plot").all():
            plot.locator(".trace path").first.wait_for(state="attached")
            figures += 1
        text = page.inner_text("article")
        assert not re.search(r"\\frac|\$\$|\b(NaN|nan)\b|Traceback", text), path
        assert page.evaluate("document.documentElement.scrollWidth") <= 400, path
        for link in page.eval_on_selector_all("article a[href]", "all => all.map(a => a.href)"):
            assert not link.startswith("file:") or Path(unquote(urlsplit(link).path)).exists(), link
    assert figures >= 10 and not page.faults
