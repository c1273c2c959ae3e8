"""Print the built book as one paper, and link it from the front page. Run by `make pdf`."""

import argparse
import posixpath
import re
import shutil
import sys
from html import escape
from pathlib import Path
from urllib.parse import unquote, urlsplit

import yaml
from bs4 import BeautifulSoup, Tag
from playwright.sync_api import Browser, sync_playwright

PDF = "paper.pdf"
# The manual's part of the book is no part of the paper, except for these pages.
MANUAL, KEPT = "Do it yourself", ("reproduce", "bibliography")
ON_SCREEN_ONLY = (
    "details, .dropdown, .cell_input, .headerlink, .toctree-wrapper, .backrefs, "
    ".vl-downloads, .vl-reproduce:has(.download), .vl-pdf, .vl-screen, .caption-number"
)
WIDTH = 658  # of the text on an A4 page with the margins of paper.css, in CSS pixels
_DRAWN = """() => [...document.querySelectorAll(".vl-plot")]
  .every((plot) => plot.querySelector(".cartesianlayer *"))"""
_NAME_THE_VIEWS = """() => document.querySelectorAll("select").forEach((menu) => {
  const name = Object.assign(document.createElement("p"), {className: "vl-view"});
  name.textContent = menu.selectedOptions[0].text;
  menu.replaceWith(name);
})"""


def pages(toc: Path) -> list[str]:
    contents = yaml.safe_load(toc.read_bytes())
    return [contents["root"]] + [
        chapter["file"]
        for part in contents["parts"]
        for chapter in part["chapters"]
        if part["caption"] != MANUAL or chapter["file"] in KEPT
    ]


def article(html: Path, name: str) -> Tag:
    page = _html((html / f"{name}.html").read_text("utf-8"))
    (found,) = page.select("article.bd-article")
    for element in found.select(ON_SCREEN_ONLY):
        element.extract()
    return found


def _from_root(page: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), path))


def _html(text: str) -> BeautifulSoup:
    return BeautifulSoup(text, "html.parser")


def caption_tables(page: Tag) -> None:
    """A table may run over pages, so its caption goes first. Markdown's take their heading."""
    for caption in page.select(".vl-tabular > figcaption, .vl-scroll + .vl-caption"):
        caption.name = "caption"
        caption.find_all_previous("table", limit=1)[0].insert(0, caption)
    for table in page.select("table:not(:has(> caption))"):
        heading = table.find_all_previous(["h1", "h2", "h3"], limit=1)[0].text
        table.insert(0, _html(f"<caption>{escape(heading)}</caption>"))


def number(articles: dict[str, Tag]) -> None:
    """Chapters after the front page, their sections, and figures and tables throughout."""
    counts = {"Figure": 0, "Table": 0}
    for place, (name, page) in enumerate(articles.items()):
        caption_tables(page)
        if place and name != "bibliography":
            page.select("h1")[0].insert(0, f"{place}\u2003")
            for section, heading in enumerate(page.select("h2"), 1):
                heading.insert(0, f"{place}.{section}\u2003")
        for caption in page.select("caption, figcaption, .vl-pictures + .vl-caption, .flow + p"):
            kind = "Table" if caption.name == "caption" else "Figure"
            counts[kind] += 1
            caption.insert(0, _html(f"<b>{kind} {counts[kind]}.</b> "))


def link(articles: dict[str, Tag]) -> None:
    """Links between pages become links within the paper. Those that lead out of it become text."""
    targets: dict[tuple[str, str], Tag] = {}
    for name, page in articles.items():
        targets |= {(name, str(each["id"])): each for each in page.select("[id]")}
        targets[name, ""] = page
    for name, page in articles.items():
        for image in page.select("img[src]"):
            if not urlsplit(source := str(image["src"])).scheme:
                image["src"] = _from_root(name, source)
        for anchor in page.select("a[href]"):
            url = urlsplit(str(anchor["href"]))
            if url.scheme in ("http", "https", "mailto"):
                continue
            other = _from_root(name, unquote(url.path)).removesuffix(".html") if url.path else name
            if (target := targets.get((other, unquote(url.fragment)))) is None:
                anchor.unwrap()
                continue
            target["id"] = unique = f"{other}:{url.fragment}"  # ids repeat from page to page
            anchor["href"] = f"#{unique}"


def paper(root: Path) -> str:
    html, config = root / "_build/html", yaml.safe_load((root / "_config.yml").read_bytes())
    articles = {name: article(html, name) for name in pages(root / "_toc.yml")}
    number(articles)
    front, *others = articles
    entries = "".join(
        f'<a href="{escape(name)}.html">{escape(articles[name].select("h1")[0].text)}</a>'
        for name in others
    )
    byline = f'<p class="byline">{escape(config["author"])}, {escape(config["copyright"])}</p>'
    articles[front].select("h1")[0].insert_after(_html(byline))
    articles[front].append(_html(f"<nav><h2>Contents</h2>{entries}</nav>"))
    link(articles)
    return (
        f'<!doctype html><html lang="en" data-theme="light"><meta charset="utf-8">'
        f"<title>{escape(config['title'])}</title>"
        f'<link rel="stylesheet" href="_static/book.css">'
        f"<style>{Path(__file__).with_name('paper.css').read_text('utf-8')}</style>"
        f'<script src="_static/plotly.min.js"></script>'
        f'<body style="width: {WIDTH}px">{"".join(map(str, articles.values()))}'
    )


def print_paper(browser: Browser, root: Path) -> Path:
    html = root.resolve() / "_build/html"
    source, front = html / "paper.html", html / "index.html"
    source.write_text(paper(root), "utf-8")
    try:
        with browser.new_context(offline=True) as context:
            page = context.new_page()
            page.set_default_timeout(120_000)
            page.set_viewport_size({"width": WIDTH, "height": 1000})
            page.goto(source.as_uri())
            page.wait_for_function(_DRAWN)
            page.evaluate(_NAME_THE_VIEWS)
            page.pdf(
                path=html / PDF,
                prefer_css_page_size=True,
                print_background=True,
                outline=True,
                tagged=True,
            )
    finally:
        source.unlink()
    # Each build writes the front page anew, so it never links a PDF of other results.
    linked = f'<p class="vl-pdf"><a href="{PDF}">Read this paper as a PDF</a></p>'
    text = re.sub(r'<p class="vl-pdf">.*?</p>', linked, front.read_text("utf-8"))
    front.write_text(text, "utf-8")
    return html / PDF


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--optional", action="store_true", help="succeed without Chromium too")
    optional = parser.parse_args().optional
    with sync_playwright() as playwright:
        names = (
            "chromium",
            "chromium-browser",
            "google-chrome",
            playwright.chromium.executable_path,
        )
        if not (program := next(filter(None, map(shutil.which, names)), None)):
            print(
                "No PDF was made, since that needs Chromium. Run `apt install chromium` or "
                f"`{sys.executable} -m playwright install chromium`, and then `make pdf`.",
                file=sys.stderr,
            )
            sys.exit(0 if optional else 1)
        browser = playwright.chromium.launch(executable_path=program)
        print(f"The PDF is {print_paper(browser, Path())}")


if __name__ == "__main__":
    main()
