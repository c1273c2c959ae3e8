"""Tables, figures and sentences, on made-up records."""

import base64
import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from records import HIGH, LOW, NOISY, arm
from vitlib import (
    Chapter,
    Claim,
    Condition,
    Digits,
    Experiment,
    Images,
    LeNet,
    Transfer,
    gap,
    paired_test,
    views,
)
from vitlib.analysis.contrasts import contrasts
from vitlib.errors import VitlibError
from vitlib.report import figures, tables, words
from vitlib.report.export import to_csv, to_latex
from vitlib.report.forest import ticks
from vitlib.report.outcomes import Outcome, verdict_figure
from vitlib.runs.labels import arm_label

CLAIM = Claim(
    "lead", "The <ViT> wins", {"family": "ViT"}, {"family": "CNN"}, {"size": "own"}, thesis=(90, 46)
)


def cells(block):
    return re.findall(r"<td[^>]*>(.*?)</td>", block.html)


def downloads(html):
    found = re.findall(r'download="([^"]*).csv" href="data:text/plain;base64,([^"]*)"', html)
    return [(name, pd.read_csv(io.BytesIO(base64.b64decode(data)))) for name, data in found]


@pytest.fixture
def chapter(displayed):
    for family, scores in (("ViT", HIGH), ("CNN", LOW)):
        arm(family, scores, {"experiment": "mine", "size": "own"}, store="runs")
    return lambda: Chapter(Experiment("mine", []), [CLAIM], "Me")


def test_a_sentence_takes_its_numbers_from_the_records(chapter, displayed):
    chapter().say("{x:a} and {x:b}, not {x:thesis_estimate}: {x}", x=("lead", "supported, smaller"))
    # Differences 20, 21, 19, 20 and 20: variance 0.5, times 1/5 + 4/96; t(4) is 2.776.
    assert "92.0 and 72.0, not 44.0: 20.0 [19.0, 21.0] points" in displayed()


def test_a_sentence_on_a_level_gives_the_lead_over_it(chapter, displayed):
    claim = Claim("half", "", {"family": "ViT"}, 0.5, {"size": "own"})
    chapter().say("By {x}, at {x:interval}", x=(claim, "supported"))
    assert "By 42.0 [39.8, 44.2] points, at 92.0 [89.8, 94.2]%" in displayed()


def test_a_probes_penalties_are_never_drawn_as_epochs(runs):
    arm("ViT", HIGH)
    assert figures.curves(runs()).html and not figures.curves(runs().assign(recipe="probe")).html


def test_a_sentence_that_the_records_overturn_fails_the_build(chapter, displayed, monkeypatch):
    chapter().say("The CNN wins.", x=("lead", "contradicted"))
    assert "no longer bear out" in displayed() and 'class="vl-lead"' not in displayed()
    monkeypatch.setenv("VITLIB_BOOK_PAGE", "page.json")
    with pytest.raises(VitlibError, match="to be contradicted, and that is now supported"):
        chapter().say("The CNN wins.", x=("lead", "contradicted"))
    with pytest.raises(VitlibError, match="Did you mean 'lead'"):
        chapter().say("", x=("laed", "supported"))


def test_tables_download_under_their_own_names_with_plain_numbers(chapter, displayed):
    own = chapter()
    own.accuracy()
    own.accuracy()
    (first, table), (second, _) = downloads(displayed())
    assert (first, second) == ("mine-accuracy", "mine-accuracy-2")
    # 90 to 94: variance 2.5, times 1/5 + 4/96; t(4) is 2.776.
    row = table.loc[0, ["Accuracy, %", "Accuracy, % ci_low", "Accuracy, % ci_high", "Seeds"]]
    assert row.tolist() == pytest.approx([92, 89.842, 94.158, 5], abs=1e-3)


def test_a_claim_of_no_effect_shows_what_decided_it_and_what_it_could_find(displayed):
    about = {"experiment": "mine", "size": "own"}
    arm("ViT", HIGH, about, {"gray": True}, store="runs")
    arm("ViT", [0.88, 0.91, 0.91, 0.94, 0.96], about, {"gray": False}, store="runs")
    same = Claim("k", "", {"gray": False}, {"gray": True}, kind="same")
    Chapter(Experiment("mine", []), [same]).verdicts()
    # Differences -2 to 2: variance 2.5, times 1/5 + 4/96; t(4) is 2.776, 2.132 and 0.941.
    assert all(text in displayed() for text in ("[−2.2, 2.2]", "[−1.7, 1.7]", "find 2.9 points"))


def test_a_claim_that_is_not_run_names_a_command_that_would_test_it(displayed):
    def plan(name, *modes):
        arms = [Transfer("resnet18", "CNN", mode) for mode in modes]
        return Experiment(name, [Condition(Images("kitti", size=77), each) for each in arms])

    claims = [
        Claim(mode, f"The arm {mode}", {"mode": mode}, {"mode": "frozen"}, {"size": "77 images"})
        for mode in ("top", "regular", "scratch")
    ]
    wanted = [plan("a", "top", "frozen"), plan("b", "regular", "frozen"), plan("c", "scratch")]
    Chapter(Experiment("mine", []), claims, wanted=wanted).verdicts()
    ((_, table),) = downloads(displayed())
    named = table["remarks"].str.extract(r"notebooks/(\w+)")[0]
    assert named.fillna("none").tolist() == ["a", "b", "none"]


def test_golden_table_with_a_missing_seed(runs):
    arm("ViT", HIGH)
    arm("CNN", [0.70, None, 0.72, 0.73, 0.72])
    # Differences 20, 19, 20 and 22: mean 20.25, variance 19/12, times 1/4 + 4/96; t(3) is 3.182.
    _, seeds, difference, plain, corrected, _, shapiro = cells(views.tests(runs())[0])
    assert seeds == "4" and re.fullmatch(r"−20\.[23] \[−22\.4, −18\.1\]", difference)
    assert plain == corrected == "&lt; 0.001"
    assert shapiro == f"{stats.shapiro([-20, -19, -20, -22]).pvalue:.3f}"


@given(st.floats(-1e4, 1e4), st.floats(0.01, 1e4))
def test_ticks_span_the_range(low, span):
    marks = ticks(low, low + span)
    assert 2 <= len(marks) <= 7 and marks[0] <= low + 1e-9 and marks[-1] >= low + span - 1e-9


def test_a_mean_curve_does_not_jump_when_a_seed_stops():
    curves = [{"val_loss": [4, 3]}, {"val_loss": [2, 1, 1]}]
    seeds = pd.DataFrame({"setting": "", "condition": "arm", "curves": curves})
    _, mean = figures.curves(seeds.assign(recipe="tuned"), "val_loss").plot["data"]
    assert mean["y"] == [3, 2, 2]


def test_named_curves_are_means_in_per_cent_and_a_name_without_runs_is_left_out():
    seeds = pd.DataFrame({"curves": [{"val_accuracy": [0.5, 0.7]}, {"val_accuracy": [0.3]}]})
    _, mean = views.curves({"mine": seeds, "not run": pd.DataFrame()}, "").plot["data"]
    assert (mean["name"], mean["x"], mean["y"]) == ("mine", [1, 2], [40, 50])
    assert not views.curves({"not run": pd.DataFrame()}, "").html


def test_every_count_of_backgrounds_has_a_line_of_its_own():
    names = [f"{layer}, n = {2**i}" for layer in ("Mha2d", "Conv2d") for i in range(7)]
    lines = figures.styles(names).values()
    assert len({(line["color"], line["dash"]) for line in lines}) == 14
    assert len({line["color"] for line in lines}) == 2


def test_a_chart_sorts_its_points_and_keeps_uneven_intervals():
    rows = [{"x": 8, "value": (5, 1, 6)}, {"x": 2, "value": 3}, {"x": 4, "value": None}]
    (line,) = views.chart(rows, "x", "y", "").plot["data"]
    assert (line["x"], line["y"]) == ([2, 8], [3, 5])
    assert (line["error_y"]["array"], line["error_y"]["arrayminus"]) == ([0, 1], [0, 4])
    with pytest.raises(VitlibError, match="Did you mean 'series'"):
        views.chart([{"x": 1, "value": 1, "serie": "a"}], "x", "y", "")


def test_gaps_share_a_line_and_lie_in_their_panels():
    rows = [
        {"label": "<a>", "panel": panel, "series": series, "value": value}
        for panel, series, value in (("P", "one", 0), ("P", "two", 5), ("Q", "two", (10, 5, 10)))
    ]
    html = views.gaps(rows, "", "").html
    first, second = (re.findall(r'cx="(\d+)', x) for x in html.split("min-height")[1:])
    assert (first, second) == (["6", "50"], ["94"]) and html.count("&lt;a&gt;") == 1


def test_an_interval_is_of_one_condition_or_of_a_gap(runs):
    arm("ViT", HIGH)
    arm("CNN", LOW)
    vit = {"family": "ViT"}
    assert views.interval(runs().query("family == 'ViT'")) == "92.0 [89.8, 94.2]"
    assert views.interval(gap(runs(), vit, {"family": "CNN"})) == "20.0 [19.0, 21.0]"
    assert views.interval(gap(runs(), vit, where={"size": "large"})) is None
    with pytest.raises(VitlibError, match="one run for each seed"):
        views.interval(runs())


def test_a_sentence_that_does_not_hold_warns_and_fails_the_build(monkeypatch):
    assert "no longer bear out" in views.sentence("It wins.", holds=False).html
    monkeypatch.setenv("VITLIB_BOOK_PAGE", "page.json")
    with pytest.raises(VitlibError, match="It wins"):
        views.sentence("It wins.", holds=False)


def test_a_caption_keeps_float32_runs_apart_from_bfloat16_ones():
    settings = ["a, 32 px; lossy", "a and b, 32 px; lossy", "a and b, 32 px, bfloat16; lossy"]
    claim = Outcome("k", "", "supported", [], "", "", "", None, "points", "", 2.0, 1.0, 3.0)
    figure = verdict_figure([replace(claim, setting=each) for each in settings])
    assert "Runs: a and b, 32 px; a and b, 32 px, bfloat16. Data: lossy." in figure.html


def test_the_no_pixel_row_counts_each_split_once(runs):
    arm("ViT", HIGH)
    arm("CNN", LOW)
    assert "No pixels" not in views.accuracy(runs().assign(neighbour_accuracy=None))[0].html
    video = runs().assign(neighbour_accuracy=lambda frame: 0.5 + frame["seed"] / 100)
    # 50 to 54: variance 2.5, times 1/5 + 4/96; t(4) is 2.776.
    row = cells(views.accuracy(video)[0])[-4:]
    assert row[0].startswith("No pixels") and row[1:3] == ["5", "52.0 [49.8, 54.2]"]


def test_two_copies_of_a_data_set_are_never_pooled(runs):
    arm("CNN", HIGH, {"caveat": ""}, {"data_id": "a"})
    arm("CNN", LOW, {"caveat": "lossy"}, {"data_id": "b"})
    html = views.accuracy(runs())[0].html
    assert "92.0 [" in html and "72.0 [" in html and "82.0 [" not in html
    assert not views.against(runs(), "n_train", "Images", ["size"]).plot  # one size each


def test_times_from_different_hardware_are_never_pooled(runs):
    arm("ViT", HIGH)
    arm("CNN", LOW)
    mixed = runs().assign(hardware=lambda frame: frame["family"])
    assert contrasts(runs(), {"family": "ViT"}, {"family": "CNN"}, "train_seconds")
    assert not contrasts(mixed, {"family": "ViT"}, {"family": "CNN"}, "train_seconds")
    by_seed = runs().assign(hardware=lambda frame: (frame["seed"] < 2).map({True: "A", False: "B"}))
    assert views.times(by_seed)[0].html.count('class="vl-group"') == 2


def test_exports_keep_text_as_text():
    table = pd.DataFrame({"a_b": ["=SUM(A1)", "-2+3", "@x", "-1.5", "5% & \\x"]})
    assert to_csv(table).split("\r\n")[1:5] == ["'=SUM(A1)", "'-2+3", "'@x", "-1.5"]
    assert r"a\_b \\" in to_latex(table) and r"5\% \& \textbackslash{}x" in to_latex(table)


def test_folding_hides_no_row():
    rows = [{"Setting": f"<{name}>", "Arm": "x"} for name in "abcdefgg"]
    shown, folded = (block.html for block in tables.folding(rows, "", "x"))
    assert re.findall("&lt;(.)&gt;", shown) == list("abc")
    assert re.findall("&lt;(.)&gt;", folded) == list("defg")


def test_counts_that_a_frame_made_floats_are_named_whole():
    row = (
        Digits().options
        | LeNet("Mha2d").options
        | {"split": "fixed", "family": "Mha2d", "first_width": 16.0, "heads": 2.0}
    )
    assert arm_label(row) == "Mha2d, width 16, 2 heads"


def test_a_table_shortens_bare_floats():
    row = dict(zip("abcde", [-1 / 3, 5.0, float("nan"), 1234567.0, 7], strict=True))
    assert cells(views.table([row], "Floats")) == ["−0.333333", "5.0", "–", "1234567.0", "7"]


def test_one_mean_is_rounded_one_way_however_it_was_summed():
    near = [26.35, np.nextafter(26.35, 0), np.nextafter(26.35, 99)]
    assert {words.number(x) for x in near} == {"26.4"} and words.number(-26.35) == "−26.4"


@pytest.mark.parametrize(("first", "sign"), [(HIGH, 1), (LOW, -1), (NOISY, 0)])
def test_a_sentence_rests_on_the_sign_of_each_gap(first, sign):
    second = [0.80, 0.82, 0.81, 0.83, 0.85] if sign else [0.9] * 5
    found = paired_test(first, second)
    assert found.sign == sign
    assert f"By {views.interval(found)}." in views.sentence("By {x}.", x=(found, sign)).html
    for wrong in [(found, other) for other in (-1, 0, 1) if other != sign] + [(None, sign)]:
        assert "no longer bear out" in views.sentence("By {x}.", x=wrong).html


def test_the_menus_of_a_figure_choose_its_rows(page):
    rows = [
        {"view": {"Data": data, "Damage": damage}, "label": f"{data} {damage}", "value": 1}
        for data, damage in (("<b>toys", "blur"), ("<b>toys", "noise"), ("roads", "blur"))
    ]
    page.set_content(views.gaps(rows, "Gap", "Caption").html)
    shown = page.locator(".vl-menus > div")
    assert "<b>toys blur" in shown.inner_text() and "noise" not in shown.inner_text()
    assert page.locator("select[data-lm-suppress-shortcuts]").count() == 2  # not on a parent
    page.get_by_label("Damage").select_option("noise")
    assert "<b>toys noise" in shown.inner_text()
    page.get_by_label("Data").select_option("roads")
    assert shown.inner_text() == "This was not run." and not page.faults
    with pytest.raises(VitlibError, match="same keys"):
        views.gaps([*rows, {"label": "x", "value": 1}], "Gap", "Caption")


def test_a_logarithmic_chart_spaces_doublings_evenly_and_keeps_their_names():
    rows = [{"x": x, "value": 1} for x in (0.5, 1, 2, 2048)]
    figure = views.chart(rows, "x", "y", "Caption", log=True).plot
    steps = np.diff(figure["data"][0]["x"])
    assert steps / steps[0] == pytest.approx([1, 1, 10])
    assert figure["layout"]["xaxis"]["ticktext"] == ["0.5", "1", "2", "2,048"]
    with pytest.raises(VitlibError, match="above 0"):
        views.chart([{"x": 0, "value": 1}], "x", "y", "Caption", log=True)
