"""The paper's template, filled from a chapter of made-up records."""

import base64
import io
import re

import pandas as pd
import pytest
from vitlib_paper import claims_csv, filled

from records import HIGH, LOW, arm
from vitlib import Chapter, Claim, Experiment, VitlibError, views


@pytest.fixture
def handed(displayed, monkeypatch, tmp_path):
    for family, scores in (("ViT", HIGH), ("CNN", LOW)):
        arm(family, scores, {"experiment": "mine", "size": "own"}, store="runs")
    monkeypatch.setenv("VITLIB_BOOK_PAGE", str(tmp_path / "handed/001-mine.json"))
    sides = {"family": "ViT"}, {"family": "CNN"}, {"size": "own"}
    claim = Claim("lead", "The <ViT> wins", *sides, thesis=(90, 46))
    chapter = Chapter(Experiment("mine", []), [claim], "Me")
    chapter.finding("It wins", "By {x}.", x=("lead", "supported"))
    views.hand(wins=7, dots=views.gaps([{"label": "a", "value": 1}], "x", "Dots"))
    views.hand(lines=views.chart([{"x": 1, "value": 1}], "x", "y", "Lines"))
    chapter.finish()
    return tmp_path / "handed"


def test_a_page_takes_its_numbers_from_the_chapters(handed):
    page = '{{ claim("lead") }}; {{ claim("lead").a }}; {{ value("wins") }}; {{ tally("Me") }}'
    assert filled(page, handed).startswith("20.0 [19.0, 21.0] points; 92.0; 7; 1 claims: 1 supp")
    listed = filled("{{ verdicts() }}{{ findings() }}", handed)
    assert "chapters/mine.html#claim-lead" in listed and "By 20.0" in listed
    assert "<ViT>" not in listed
    (row,) = pd.read_csv(io.StringIO(claims_csv(handed))).itertuples()
    assert (row.verdict, row.estimate, row.thesis_estimate) == ("supported", 20, 44)
    assert (row.ci_low, row.ci_high) == pytest.approx((19.035, 20.965), abs=1e-3)


def test_figures_are_numbered_as_they_are_shown_and_may_be_cited_before(handed):
    page = '{{ ref("dots") }}{{ show("lines") }}{{ summary("t", "T", {"lead": "L"}) }}'
    page = filled(page + '{{ show("dots") }}', handed)
    assert page.startswith('<a href="#shown-dots">Figure 2</a>')
    assert all(x in page for x in ("Figure 1.</b> Lines", "Table 1.</b> T", "Figure 2.</b> Dots"))


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ('{{ claim("lead", "contradicted") }}', "that is now supported"),
        ('{{ claim("laed") }}', "Did you mean 'lead'"),
        ('{{ holds(claim("lead").estimate < 0, "The CNN leads") }}', "The CNN leads"),
        ('{{ ref("dots") }}{{ show("lines") }}', "of this page 'dots'"),
    ],
)
def test_a_page_that_the_records_do_not_bear_out_fails(handed, page, message):
    with pytest.raises(VitlibError, match=message):
        filled(page, handed)


def test_a_summary_downloads_its_estimates_as_numbers(handed):
    page = filled('{{ summary("all", "Claims", {"lead": "It leads"}) }}', handed)
    content = base64.b64decode(re.search(r'all\.csv" href="[^,]*,([^"]*)', page)[1])
    row = pd.read_csv(io.BytesIO(content)).iloc[0]
    ends = row[["Quoted", "Ours", "Ours ci_low", "Ours ci_high"]].tolist()
    assert ends == pytest.approx([44, 20, 19.035, 20.965], abs=1e-3)
