"""The rule, on made-up records."""

import pandas as pd
import pytest
from scipy import stats

from helpers import fake_record
from records import HIGH, LOW, NOISY, arm
from vitlib import Claim, Digits, LeNet, Quoted, paired_test
from vitlib.analysis.contrasts import cut_short
from vitlib.analysis.metrics import with_validation
from vitlib.analysis.stats import detectable
from vitlib.analysis.verdicts import judge
from vitlib.errors import VitlibError

VIT, CNN, SMALL = {"family": "ViT"}, {"family": "CNN"}, {"size": "small", "task": "vehicle4"}
FROZEN = Claim("frozen", "The ViT wins", VIT, CNN, SMALL)
CUT = {"result": {"epochs": 2, "best_epoch": 2}}


@pytest.mark.parametrize(
    "vit, cnn, changes, word, within",
    [
        (HIGH, LOW, {}, "supported", None),
        (LOW, HIGH, {}, "contradicted", None),
        (HIGH, NOISY, {}, "inconclusive", None),
        (HIGH, HIGH, {}, "inconclusive", None),
        (HIGH[:2], LOW, {}, "inconclusive", None),
        (HIGH, LOW, CUT, "supported", 2),  # the cap qualifies both directions alike
        (LOW, HIGH, CUT, "contradicted", 2),
        (HIGH, LOW, {"result": {"majority_accuracy": 0.25}}, "inconclusive", None),  # unlearnt
        (HIGH, LOW, {"about": {"synthetic": True}}, "not run", None),
        (HIGH, LOW, {"about": {"size": "large"}}, "not run", None),
    ],
)
def test_the_rule(runs, vit, cnn, changes, word, within):
    arm("ViT", vit, **changes)
    arm("CNN", cnn, **changes)
    verdict = FROZEN.judge(runs())
    assert (verdict.word, verdict.within) == (word, within)


@pytest.mark.parametrize("best, word", [(0.961, "inconclusive"), (0.99, "supported")])
def test_learning_is_seen_above_a_large_majority(runs, best, word):
    for family, scores in (("ViT", HIGH), ("CNN", LOW)):
        arm(family, scores, result={"majority_accuracy": 0.96})
    frame = runs().assign(curves=lambda x: [{"val_accuracy": [best]}] * len(x))
    assert FROZEN.judge(frame).word == word


def test_a_noisy_curve_is_cut_short_unless_the_stopping_rule_ended_it():
    runs = pd.DataFrame({"epochs": [8, 8, 8, 12], "best_epoch": [8, 5, 1, 5], "patience": 7})
    assert cut_short(runs).tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    "cnn, thesis, size",
    [
        (LOW, (90, 46), "same direction, much smaller"),
        (LOW, (90, 70), "size agrees"),
        (LOW, (90, 89), "same direction, much larger"),
        (NOISY, (90, 46), "quoted size ruled out"),
        (NOISY, (90, 88), ""),
        (LOW, "accepted", ""),
    ],
)
def test_size_against_the_quoted_effect(runs, cnn, thesis, size):
    arm("ViT", HIGH)
    arm("CNN", cnn)
    assert Claim("k", "", VIT, CNN, thesis=thesis).judge(runs()).size == size


def test_a_quoted_table_gives_each_claim_its_numbers():
    table = Quoted(
        "", "size", ["ViT frozen", "CNN frozen"], {"small": "90 ± 1, 46.5", "large": "97, 38"}
    )
    vit, cnn = table.sides
    assert Claim("k", "", vit, cnn, SMALL, thesis=table).quoted_effect == pytest.approx(0.435)
    assert Claim("k", "", cnn, 0.5, SMALL, thesis=table).quoted_effect == pytest.approx(-0.035)
    sizes = Claim("k", "", {"size": "large"}, {"size": "small"}, vit, thesis=table)
    assert sizes.quoted == (97, 90)


def test_a_verdict_is_fragile_if_a_check_that_was_run_disagrees(runs):
    def judged():
        frame = runs()
        frame["curves"] = [{"val_accuracy": [x]} for x in frame["test_accuracy"]]
        return Claim("k", "", VIT, CNN, SMALL, checks={"other": {"task": "b"}}).judge(frame)

    arm("ViT", HIGH)
    arm("CNN", LOW)
    assert judged().checks["other"].word == "not run" and not judged().fragile
    arm("ViT", LOW, {"model": "another"}, {"task": "b"})
    arm("CNN", HIGH, settings={"task": "b"})
    assert not judged().fragile  # a check keeps the models
    arm("ViT", LOW, settings={"task": "b", "weights": "again"})
    assert judged().word == "supported" and judged().fragile


@pytest.mark.parametrize("split, overlap", [("random", 16 / 84), ("grouped", 2)])
def test_the_validation_check_reads_the_chosen_epoch(runs, split, overlap):
    arm("ViT", HIGH, settings={"split": split})
    arm("CNN", LOW, settings={"split": split})
    frame = runs()
    vit = frame["family"] == "ViT"
    frame["curves"] = [{"val_accuracy": [a, 1]} for a in 0.5 + vit * frame["seed"] / 100]
    verdict = FROZEN.judge(frame)
    # Differences 0 to 4: variance 2.5, times 1/5 + overlap; t(4) is 2.776.
    reach = 0.02776 * (2.5 * (1 / 5 + overlap)) ** 0.5
    test = verdict.checks["on the validation images"].test
    assert (test.ci_low, test.ci_high) == pytest.approx((0.02 - reach, 0.02 + reach), abs=1e-4)
    assert verdict.fragile


@pytest.mark.parametrize("metric, told", [("val_accuracy", True), ("test_accuracy", False)])
def test_a_level_on_the_images_that_chose_the_model_is_called_flattered(runs, metric, told):
    arm("ViT", HIGH)
    verdict = Claim("level", "It learns", VIT, 0.1, metric=metric).judge(runs())
    assert ("flatters" in verdict.reason) == told


@pytest.mark.parametrize("n", [5, 10])
def test_the_detectable_difference_is_found_four_times_in_five(n):
    differences = stats.norm.rvs(size=n, random_state=0)
    shift = detectable(paired_test(differences, 0 * differences)) / stats.sem(differences)
    assert stats.nct.sf(stats.t.ppf(0.975, n - 1), n - 1, shift) == pytest.approx(0.8, abs=0.01)


def test_a_departure_is_from_the_part_of_the_protocol_that_the_claim_speaks_of(runs):
    for family, scores in (("ViT", HIGH), ("CNN", LOW)):
        arm(family, scores, settings={"options": {"backgrounds": 16}})
    protocol = [
        {"family": family, "backgrounds": count, "max_epochs": 2, "seed": range(5)}
        for family, count in (("ViT", 8), ("CNN", 8), ("Another", 16))
    ]
    assert judge(FROZEN, runs(), protocol).differences == ["16 backgrounds"]


def test_of_several_settings_the_first_listed_decides_and_none_is_chosen_unasked(runs):
    protocol = [{"model": m, "image_size": 224, "max_epochs": 2, "seed": range(6)} for m in "VC"]
    arm("ViT", HIGH)
    arm("CNN", LOW)
    notes = judge(FROZEN, runs(), protocol).differences
    assert notes == ["other models (vit, cnn)", "32 px", "5 of 6 seeds"]

    def word(*sides):
        frame = runs()
        listed = [frame.loc[frame["image_size"] == side, "run_id"] for side in sides]
        return judge(FROZEN, frame, protocol, listed).word

    def add(vit, cnn, caveat, side):
        for family, scores in (("ViT", vit), ("CNN", cnn)):
            arm(family, scores, {"caveat": caveat}, {"image_size": side, "data_id": caveat})

    add(LOW, HIGH, "a lossy copy", 224)
    add(HIGH[:2], LOW[:2], "", 448)  # too few seeds
    assert (word(448, 224, 32), word(448)) == ("contradicted", "inconclusive")
    with pytest.raises(VitlibError, match="not clear which are meant"):
        FROZEN.judge(runs())
    add(HIGH, LOW, "", 224)  # the publisher's files take the place of the copy
    assert word(448, 224, 32) == "supported"


def test_a_level_and_a_baseline_as_the_other_side(runs):
    arm("CNN", LOW, result={"neighbour_accuracy": 0.8})
    under = Claim("k", "", CNN, 0.5, kind="less").judge(runs())
    assert under.word == "contradicted" and under.test.mean_diff == pytest.approx(0.22)
    blind = Claim("k", "", {"family": "Nearest frame"}, CNN | {"mode": "frozen"}).judge(runs())
    assert blind.word == "supported" and blind.test.mean_diff == pytest.approx(0.08)


def test_a_slip_in_a_claim_is_never_taken_for_not_run(runs):
    arm("ViT", HIGH)
    arm("CNN", LOW, settings={"mode": "regular"})
    with pytest.raises(VitlibError, match="Did you mean 'family'"):
        Claim("k", "", {"famly": "ViT"}, CNN)
    with pytest.raises(VitlibError, match="Did you mean 'ViT'"):
        Claim("k", "", {"family": "vit"}, CNN).judge(runs())
    assert "differ in more than the claim names" in FROZEN.judge(runs()).reason


def test_a_list_of_values_is_averaged_within_each_seed(runs):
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
                    result={"n_test": 10**12},
                    options=Digits().options | LeNet("Mha2d").options | {"backgrounds": n},
                )
    a, b = ({"family": name, "backgrounds": [1, 2, 4, 8]} for name in ("Mha2d", "Conv2d"))
    verdict = Claim("k", "", a, b).judge(runs())
    assert verdict.word == "supported" and verdict.test.mean_diff == pytest.approx(0.0475)
    plain = stats.ttest_1samp([3.75, 4.75, 5.75], 0)
    assert verdict.contrast.test(corrected=False).p == pytest.approx(plain.pvalue)
    assert verdict.test.t == pytest.approx(plain.statistic / 1.3**0.5)


def test_gains_by_hand():
    runs = with_validation(
        pd.DataFrame({"curves": [{"val_accuracy": [0.2] + [0.6] * 7 + [1, 1]}], "best_epoch": 1})
    )
    assert (runs["first_accuracy"][0], runs["early_accuracy"][0]) == pytest.approx((0.2, 0.55))
