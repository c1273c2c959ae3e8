"""The book, in a real browser that reaches no network."""

import os
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from helpers import BIN, ROOT, fake_record, run
from vitlib import load_runs


def users_runs(store):
    for family, scores in (("ViT", (0.1231, 0.1233, 0.1238)), ("CNN", (0.5, 0.6, 0.8))):
        for seed, accuracy in enumerate(scores):
            about = {"family": family, "model": f"my<b>{family}", "experiment": "exp1_kitti"}
            fake_record(store, seed, accuracy, about=about, settings={"weights": family})


@pytest.fixture(scope="module")
def book(tmp_path_factory, cache):
    """Built in a copy of the checkout, with no data set."""
    root = tmp_path_factory.mktemp("clone")
    for name in ("book", "notebooks", "results", "docs", "vitlib"):
        shutil.copytree(ROOT / name, root / name, ignore=shutil.ignore_patterns("chapters"))
    for name in ("_config.yml", "_toc.yml"):
        shutil.copy(ROOT / name, root)
    users_runs(root / "runs")
    env = {key: value for key, value in os.environ.items() if not key.startswith("VITLIB_")}
    env |= {"VITLIB_CACHE": str(cache), "HF_HUB_OFFLINE": "1"}
    result = run(BIN / "jupyter-book", "build", "book/", "-W", cwd=root, env=env)
    assert result.returncode == 0, result.stdout[-5000:]
    assert len(load_runs(root / "runs")) == 6  # it trained nothing
    return root / "_build/html"


def test_published_results_are_real_and_small():
    runs = load_runs(ROOT / "results")
    assert len(runs) and not runs["synthetic"].any()
    assert runs.groupby("condition").size().min() >= 5
    assert sum(path.stat().st_size for path in (ROOT / "results").rglob("*")) < 20e6


def test_users_runs_are_shown_apart_from_the_published(book):
    published, _, yours = (
        (book / "chapters/exp1_kitti.html").read_text("utf-8").partition("Your runs")
    )
    assert "Published results" in published and "my&lt;b&gt;ViT" not in published
    assert "my&lt;b&gt;ViT" in yours and "generated stand-in, not KITTI" in published


def test_a_phone_shows_the_verdicts_and_the_headline_without_scrolling_sideways(book, page):
    page.set_viewport_size({"width": 400, "height": 800})
    page.goto((book / "index.html").as_uri())
    page.locator(".trace .point").first.wait_for(state="attached")
    for selector in (".vl-badge", ".trace .point"):
        boxes = [element.bounding_box() for element in page.locator(selector).all()]
        assert boxes and all(box["x"] + box["width"] <= 400 for box in boxes)


def test_every_page_draws_offline_and_links_hold(book, page):
    page.set_viewport_size({"width": 400, "height": 800})
    figures = 0
    for path in [*book.glob("*.html"), *book.glob("chapters/*.html")]:
        if path.stem in ("search", "genindex"):
            continue
        page.goto(path.as_uri())
        for plot in page.locator(".vl-figure").all():
            plot.locator(".trace path").first.wait_for(state="attached")
            figures += 1
        text = page.inner_text("article")
        assert not any(raw in text for raw in ("\\frac", "$$", "NaN", "nan ", "Traceback")), path
        assert page.evaluate("document.documentElement.scrollWidth") <= 400, path
        for link in page.eval_on_selector_all("article a[href]", "all => all.map(a => a.href)"):
            assert not link.startswith("file:") or Path(unquote(urlsplit(link).path)).exists(), link
    assert figures >= 10 and not page.faults
