"""The book's theme and its PDF, on a small book with the real configuration."""

import re
import shutil

import pytest
import vitlib_pdf
import yaml
from playwright.sync_api import expect
from pypdf import PdfReader

from helpers import BIN, ROOT, run
from vitlib import views

pytestmark = pytest.mark.slow


def chapter(name):
    rows = [{"view": view, "x": 1, "value": 3} for view in ("Seen view", "Hidden view")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VITLIB_BOOK_PAGE", name)
        chart = views.chart(rows, f"Axis of {name}", "y", f"Chart {name}")
    folded = views.table([{"n": f"Cell of {name}"}], f"Folded {name}", folded=True)
    tables = views.table([{"n": 1}], f"Numbers {name}"), folded
    return f"""# Chapter {name}

## Result

As in {{cite:t}}`known`, and in [the manual](/manual.md).

```{{raw}} html
{chart.html}{tables[0].html}{tables[1].html}<p style="break-after: page">End</p>
```
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("small-book")
    for name in ("_ext", "_static"):
        shutil.copytree(ROOT / "book" / name, root / "book" / name)
    config = yaml.safe_load((ROOT / "_config.yml").read_bytes())
    del config["sphinx"]["local_extensions"]["vitlib_book"]  # there are no notebooks to stage
    parts = {"Results": ["one", "sub/two"], vitlib_pdf.MANUAL: ["manual", "bibliography"]}
    listed = [{"caption": k, "chapters": [{"file": f} for f in v]} for k, v in parts.items()]
    toc = yaml.dump({"format": "jb-book", "root": "index", "parts": listed})
    files = {
        "_config.yml": yaml.dump(config),
        "_toc.yml": toc,
        "book/_toc.yml": toc,
        "book/index.md": '# Front\n\n<p class="vl-pdf"></p>\n\n## Abstract\n\n'
        "See [the result](sub/two.md#result) and {cite:t}`main`.",
        "book/one.md": chapter("one"),
        "book/sub/two.md": chapter("two"),
        "book/manual.md": "# Hidden",
        "book/bibliography.md": "# References\n\n```{bibliography}\n```",
        "book/references.bib": "@misc{known, author={Test Author}, title={A source}, year=2000}"
        "@misc{main, author={Other Author}, title={The main one}, year=2001}",
    }
    (root / "book/sub").mkdir()
    for name, text in files.items():
        (root / name).write_text(text, "utf-8")
    result = run(BIN / "jupyter-book", "build", "book/", "-W", cwd=root)
    assert result.returncode == 0, result.stdout[-3000:]
    return root


@pytest.mark.parametrize(("width", "scheme"), [(390, "dark"), (900, "light")])
def test_narrow_pages_have_one_of_each_button_and_they_work(root, page, width, scheme):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    page.goto((root / "_build/html/index.html").as_uri())
    expect(page.locator("html")).to_have_attribute("data-theme", scheme)
    assert page.locator(".search-button-field").count() == 1
    for side, entry in (("primary", "Chapter two"), ("secondary", "Abstract")):
        link = page.locator(f".bd-sidebar-{side}").get_by_role("link", name=entry)
        expect(link).not_to_be_in_viewport()
        page.locator(f"button.{side}-toggle").click()  # which fails if there are two
        expect(link).to_be_in_viewport()
        page.keyboard.press("Escape")
    assert not page.faults


def test_the_paper_cites_a_supplement_whose_contents_have_page_numbers(root, chromium):
    front = root / "_build/html/index.html"
    assert "paper.pdf" not in front.read_text("utf-8")
    html = vitlib_pdf.print_book(chromium, root)
    assert '<a href="supplement.pdf">' in front.read_text("utf-8")
    pdfs = [PdfReader(html / f"{name}.pdf") for name in ("paper", "supplement")]
    (paper,), pages = ([" ".join(x.extract_text().split()) for x in pdf.pages] for pdf in pdfs)

    assert "the result (S2.1)" in paper and "The main one" in paper and "A source" not in paper
    for place, name in enumerate(("one", "two"), 1):
        text = pages[int(re.search(rf"Chapter {name} ?(\d+)", pages[0])[1]) - 1]
        assert f"S{place}.1 Result" in text and f"Figure S{place}. Chart {name}" in text
        assert f"Table S{2 * place}. Folded {name}" in text and f"Cell of {name}" in text
        assert f"Axis of {name}" in text and "Seen view" in text
    assert "A source" in pages[-1] and not re.search("Hidden|CSV", "".join(pages))
    links = [each.get_object() for pdf in pdfs for each in pdf.pages[0]["/Annots"]]
    assert all("/Dest" in link for link in links)  # none leads to a file on this computer


@pytest.mark.parametrize("target", ["manual.html", "one.html#nowhere"])
def test_a_paper_that_cites_what_is_not_printed_is_refused(root, tmp_path, target):
    shutil.copytree(root, tmp_path / "copy", ignore=shutil.ignore_patterns("_static", ".doctrees"))
    front = tmp_path / "copy/_build/html/index.html"
    front.write_text(front.read_text("utf-8").replace("sub/two.html#result", target), "utf-8")
    with pytest.raises(SystemExit, match="missing from print"):
        vitlib_pdf.documents(tmp_path / "copy")


def test_what_is_wider_than_the_page_is_refused(root, chromium):
    wide = f"<article><table><tr><td>{'Overlong' * 40}</td></tr></table></article>"
    with pytest.raises(SystemExit, match="wider than the page: Overlong"):
        vitlib_pdf.print_document(chromium, wide, root / "wide.pdf")


def test_on_a_phone_the_contents_close_once_a_section_is_chosen(root, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((root / "_build/html/one.html").as_uri())
    page.locator(".secondary-toggle").click()
    page.locator("dialog[open]").get_by_role("link", name="Result").click()
    expect(page.locator("dialog[open]")).to_have_count(0)
    assert page.url.endswith("#result") and not page.faults
