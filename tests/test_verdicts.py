import re

import pandas as pd
import pytest
from scipy import stats
from vitlib.analysis.transfer import with_gain_columns
from vitlib.report.headline import headline

from helpers import fake_record
from vitlib.analysis.claims import COLLE, MONNE
from vitlib.analysis.contrasts import contrasts
from vitlib.analysis.verdicts import judge
from vitlib.report import claims, digits, figures, findings, tables, transfer
from vitlib.report.export import to_csv, to_latex
from vitlib.runs.frame import load_with_failures
from vitlib.runs.labels import LENET, arm_label
from vitlib.runs.profiles import TRANSFER

FROZEN = next(
    claim for claim in MONNE if claim.text.startswith("KITTI small: the frozen ViT beats the")
)
HIGH, LOW, NOISY = (
    [0.90, 0.92, 0.91, 0.93, 0.94],
    [0.70, 0.71, 0.72, 0.73, 0.74],
    [0.8, 0.99, 0.9, 0.99, 0.85],
)
SIZES = {"n_train": 80, "n_val": 16, "n_test": 4}


def arm(family, accuracies, about=None, settings=None, result=None):
    for seed, accuracy in enumerate(accuracies):
        if accuracy is not None:
            fake_record(
                "store",
                seed,
                accuracy,
                about={"family": family, "model": family.lower()} | (about or {}),
                settings={"mode": "frozen", "weights": family} | (settings or {}),
                result=SIZES | (result or {}),
            )


@pytest.fixture
def runs(tmp_path):
    return lambda: load_with_failures(tmp_path / "store")


@pytest.mark.parametrize(
    "vit, cnn, changes, word",
    [
        (HIGH, LOW, {}, "supported"),
        (LOW, HIGH, {}, "contradicted"),
        (HIGH, NOISY, {}, "inconclusive"),
        (HIGH, HIGH, {}, "inconclusive"),
        (HIGH[:2], LOW, {}, "inconclusive"),
        (LOW, HIGH, {"result": {"best_epoch": 2}}, "inconclusive"),  # still improving at the cap
        (HIGH, LOW, {"result": {"majority_accuracy": 0.25}}, "inconclusive"),  # nothing was learnt
        (HIGH, LOW, {"about": {"synthetic": True}}, "not run"),
        (HIGH, LOW, {"about": {"size": "large"}}, "not run"),
    ],
)
def test_the_rule(runs, vit, cnn, changes, word):
    arm("ViT", vit, **changes)
    arm("CNN", cnn, **changes)
    assert judge(FROZEN, runs()).word == word


def test_paper_runs_take_over_with_no_edit(runs):
    arm("ViT", HIGH)
    arm("CNN", LOW)
    assert "other models (vit, cnn)" in judge(FROZEN, runs()).differences
    for family, accuracies in (("ViT", LOW), ("CNN", HIGH)):
        arm(family, accuracies, {"model": TRANSFER["paper"][family.lower()]}, {"image_size": 224})
    assert judge(FROZEN, runs()).word == "contradicted"
    for family, accuracies in (("ViT", LOW), ("CNN", HIGH)):
        arm(family, accuracies, {"size": "large"})
    text = "".join(block.html for block in findings.findings(runs()))
    assert "ViT scores 72.0% and a frozen CNN 92.0%" in text and "contradicts the claim" in text


def test_a_win_over_a_side_that_was_cut_short_says_so(runs):
    arm("ViT", HIGH)
    arm("CNN", LOW, result={"best_epoch": 2})
    verdict = judge(FROZEN, runs())
    assert verdict.word == "supported" and "The CNN was still improving" in verdict.reason


def test_fewer_seeds_than_the_thesis_are_named(runs):
    arm("ViT", HIGH)
    arm("CNN", LOW[:4])
    assert "4 of the thesis's 5 seeds" in judge(FROZEN, runs()).differences
    arm("CNN", [None] * 4 + LOW[4:])
    assert not any("seeds" in text for text in judge(FROZEN, runs()).differences)


def test_the_headline_shows_only_arms_that_were_trained_alike(runs):
    cifar = {"dataset": "cifar10"}
    for family, mode in (("ViT", "regular"), ("CNN", "regular"), ("CNN", "scratch")):
        arm(family, HIGH if family == "ViT" else LOW, cifar, {"mode": mode, "gray": True})
    figure = headline(runs())[0].html
    assert "fine-tuned CNN" in figure and "scratch" not in figure
    count = claims.summary(runs(), "exp2_cifar")[0].html
    assert "2 supported, 1 inconclusive, 3 not run" in count


def test_the_discussion_tells_each_side_in_the_claims_order(runs):
    assert "Not run." in "".join(block.html for block in findings.on_fine_tuning(runs()))
    arm("CNN", HIGH, settings={"mode": "regular"})
    arm("CNN", LOW, settings={"mode": "scratch"})
    text = "".join(block.html for block in findings.on_fine_tuning(runs()))
    assert "72.0% from scratch and 92.0% fine-tuned (cnn," in text and "contradicts" in text
    assert "Not run." not in text and "Weaker evidence" in text


def test_a_claim_of_no_effect_shows_the_interval_that_decided_it(runs):
    arm("ViT", HIGH, {"dataset": "cifar10"}, {"gray": True})
    arm("ViT", [0.88, 0.91, 0.91, 0.94, 0.96], {"dataset": "cifar10"}, {"gray": False})
    # Differences -2 to 2: variance 2.5, times 1/5 + 4/96; t(4) is 2.776 at 95% and 2.132 at 90%.
    html = claims.verdict_table(runs(), "exp2_cifar", only_run=True).html
    assert "[−2.2, 2.2]" in html and "[−1.7, 1.7]" in html and ">supported<" in html


def test_the_validation_check_reads_the_chosen_epoch(runs):
    arm("ViT", HIGH)
    arm("CNN", LOW)
    frame = runs().assign(best_epoch=1)
    vit = frame["family"] == "ViT"
    frame["curves"] = [{"val_accuracy": [a, 1]} for a in 0.5 + vit * frame["seed"] / 100]
    # Differences 0 to 4: variance 2.5, times 1/5 + 16/84; t(4) is 2.776.
    cells = re.findall(r"<td[^>]*>(.*?)</td>", findings.on_validation(frame)[0].html)
    assert cells[0].startswith("20.0 [") and cells[1:] == ["4", "2.0 [−0.7, 4.7]", "16"]


def test_a_claim_that_is_not_run_names_its_command(runs):
    html = claims.verdict_table(runs()).html
    assert "exp1_kitti.ipynb -p size medium -p profile paper" in html
    assert "exp1_half_lr.ipynb -p profile paper" in html


def test_a_mean_curve_does_not_jump_when_a_seed_stops():
    curves = [{"val_loss": [4, 3]}, {"val_loss": [2, 1, 1]}]
    seeds = pd.DataFrame({"seed": [0, 1], "curves": curves})
    _, mean = figures.curve_traces("", seeds, "val_loss", {"color": "#000"})
    assert mean["y"] == [3, 2, 2]


def test_golden_table_with_a_missing_seed(runs):
    arm("ViT", HIGH)
    arm("CNN", [0.70, None, 0.72, 0.73, 0.72])
    # Differences 20, 19, 20 and 22: mean 20.25, variance 19/12, times 1/4 + 4/96; t(3) is 3.182.
    (block,) = [block for block in transfer.vit_against_cnn(runs()) if block.html]
    cells = re.findall(r"<td[^>]*>(.*?)</td>", block.html)
    assert cells[1] == "4" and re.fullmatch(r"20\.[23] \[18\.1, 22\.4\]", cells[2])
    assert cells[-1] == f"{stats.shapiro([20, 19, 20, 22]).pvalue:.3f}"


def test_the_no_pixel_row_counts_each_split_once(runs):
    arm("ViT", HIGH)
    arm("CNN", LOW)
    assert "No pixels" not in next(tables.accuracy(runs().assign(neighbour_accuracy=None))).html
    video = runs().assign(neighbour_accuracy=lambda frame: 0.5 + frame["seed"] / 100)
    # 50 to 54: variance 2.5, times 1/5 + 4/96; t(4) is 2.776.
    cells = re.findall(r"<td[^>]*>(.*?)</td>", next(tables.accuracy(video)).html)
    assert cells[-7].startswith("No pixels") and cells[-6:-3] == ["5", "52.0 [49.8, 54.2]", "1.6"]


def test_two_copies_of_a_data_set_are_never_pooled(runs):
    arm("CNN", HIGH, {"caveat": ""}, {"data_id": "a"})
    arm("CNN", LOW, {"caveat": "lossy"}, {"data_id": "b"})
    *_, table = transfer.leakage(runs())
    assert "92.0 [" in table.html and "72.0 [" in table.html and "82.0 [" not in table.html
    assert not transfer.against_size(runs())  # one size each


def test_both_rates_share_a_figure(runs):
    arm("CNN", HIGH)
    full = runs()
    both = pd.concat([full.assign(lr_scale=0.5, setting="half"), full], ignore_index=True)
    plot = transfer.curves_by_rate(both, "val_loss")[0].plot
    lines = [trace for trace in plot.data if trace.showlegend is not False]
    assert [trace.name.rpartition(" ")[2] for trace in lines] == ["1", "0.5"]
    assert lines[0].line.dash != lines[1].line.dash and not plot.layout.updatemenus


def test_times_from_different_hardware_are_never_pooled(runs):
    arm("ViT", HIGH)
    arm("CNN", LOW)
    mixed = runs().assign(hardware=lambda frame: frame["family"])
    assert contrasts(runs(), {"family": "ViT"}, {"family": "CNN"}, "train_seconds")
    assert not contrasts(mixed, {"family": "ViT"}, {"family": "CNN"}, "train_seconds")
    by_seed = runs().assign(hardware=lambda frame: (frame["seed"] < 2).map({True: "A", False: "B"}))
    assert next(tables.times(by_seed)).html.count('class="vl-group"') == 2


def test_h1_averages_the_few_backgrounds_within_each_seed(runs):
    for layer, gain in (("Mha2d", 0.01), ("Conv2d", 0)):
        for seed in range(3):
            for n in (1, 2, 4, 8, 64):
                about = {"dataset": "mnist", "family": layer, "model": layer}
                settings = {"split": "fixed", "weights": layer, "mode": "scratch"}
                accuracy = 0.2 + gain * (n + seed)
                fake_record(
                    "store",
                    seed,
                    accuracy,
                    about=about,
                    settings=settings,
                    options=LENET | {"backgrounds": n},
                )
    verdict = judge(COLLE[0], runs())
    assert verdict.word == "supported" and verdict.test.mean_diff == pytest.approx(0.0475)
    assert verdict.test.p == pytest.approx(stats.ttest_1samp([3.75, 4.75, 5.75], 0).pvalue)


def test_gains_by_hand():
    runs = with_gain_columns(
        pd.DataFrame({"curves": [{"val_accuracy": [0.2] + [0.6] * 7 + [1, 1]}]})
    )
    assert (runs["first_accuracy"][0], runs["early_accuracy"][0]) == pytest.approx((0.2, 0.55))


def test_exports_keep_text_as_text():
    table = pd.DataFrame({"a_b": ["=SUM(A1)", "-2+3", "@x", "-1.5", "5% & \\x"]})
    assert to_csv(table).split("\r\n")[1:5] == ["'=SUM(A1)", "'-2+3", "'@x", "-1.5"]
    assert r"a\_b \\" in to_latex(table) and r"5\% \& \textbackslash{}x" in to_latex(table)


def test_folding_hides_neither_a_row_nor_the_fullest_setting():
    rows = [{"Setting": f"<{name}>", "Arm": "x"} for name in "abcdefgg"]
    shown, folded = (block.html for block in tables.folding(rows, ""))
    assert re.findall("&lt;(.)&gt;", shown) == list("abcdg")
    assert re.findall("&lt;(.)&gt;", folded) == list("ef")


def test_a_chapters_summary_names_the_smaller_models(runs):
    arm("ViT", HIGH)
    arm("CNN", LOW)
    count, supported, *_ = (block.html for block in claims.summary(runs(), "exp1_kitti"))
    assert "1 supported, 1 contradicted, 9 not run" in count
    assert "20.0 [" in supported and "other models (vit, cnn)" in supported


def test_only_missing_depths_are_called_not_run(runs):
    arm("Mha2d", HIGH)
    block, cost = digits.missing_depths(runs().assign(depth=[None, 0, 1, 4, 4]))
    assert "-p depths 2,8" in block.html and "in an estimated" in cost.html
    assert not list(digits.missing_depths(pd.DataFrame({"depth": [1, 2, 4, 8]})))


def test_counts_that_a_frame_made_floats_are_named_whole():
    row = LENET | {"split": "fixed", "family": "Mha2d", "first_width": 16.0, "heads": 2.0}
    assert arm_label(row) == "Mha2d, width 16, 2 heads"
