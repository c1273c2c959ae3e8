"""The logistic head, unfamiliar images and heat maps, on data whose answer is known."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from helpers import tiny_timm
from vitlib.analysis.pooled import calibration_error
from vitlib.data.tensors import as_floats
from vitlib.models.backbones import Backbone
from vitlib.models.classifier import Classifier, Head
from vitlib.models.weights import resolve
from vitlib.own.page.heat import heat_map
from vitlib.saved.familiar import Familiar
from vitlib.saved.model import SavedModel
from vitlib.training.logistic import fit_logistic

WIDTH = 60


def blobs(counts, seed):
    """Features of unequal spread, as a backbone's are."""
    labels = np.repeat(np.arange(len(counts)), counts)
    centres = 0.25 * np.random.default_rng(0).normal(size=(len(counts), WIDTH))
    noise = np.random.default_rng(seed).normal(size=(len(labels), WIDTH))
    return torch.tensor(3 + centres[labels] + noise * np.linspace(0.5, 2, WIDTH)).float(), labels


def fitted(features, labels, groups=None, balanced=False):
    head = Head(WIDTH, labels.max() + 1)
    head.standardise(features)
    groups = np.arange(len(labels)) if groups is None else groups
    history = fit_logistic(head, features, torch.tensor(labels), groups, balanced)
    return head.requires_grad_(False), history


@pytest.mark.slow
@pytest.mark.parametrize(
    "counts, wrong", [([100] * 3, 0), ([150] * 2, 0), ([100] * 3, 30), ([240, 45, 15], 0)]
)
def test_head_is_as_good_as_the_best_penalty_in_hindsight(counts, wrong):
    (x, y), (new, truth) = blobs(counts, 1), blobs([1500] * len(counts), 2)
    flipped = np.random.default_rng(0).permutation(len(y))[:wrong]
    y[flipped] = (y[flipped] + 1) % len(counts)
    uneven = len(set(counts)) > 1
    confidence, predicted = fitted(x, y, balanced=uneven)[0](new).softmax(1).max(1)
    rivals = (
        LogisticRegression(C=c, class_weight="balanced").fit(x - 3, y).predict(new - 3)
        for c in np.logspace(-3, 2, 6)
    )
    best = max(balanced_accuracy_score(truth, rival) for rival in rivals)
    assert balanced_accuracy_score(truth, predicted) > best - 0.02
    if not uneven and not wrong:
        assert calibration_error(confidence.numpy(), predicted.numpy() == truth) < 0.05


@pytest.mark.parametrize("balanced", [False, True])
def test_head_is_scikit_learns_at_the_penalty_that_it_chose(balanced):
    x, y = blobs([80, 30, 10], 1)
    head, history = fitted(x, y, balanced=balanced)
    c = 10.0 ** (history.best_epoch - 3)
    reference = LogisticRegression(C=c, class_weight="balanced" if balanced else None, tol=1e-8)
    scaled = ((x - head.centre) * head.scale).double().numpy()
    wanted, found = reference.fit(scaled, y).decision_function(scaled), head(x).numpy()
    assert found / found.std() == pytest.approx(wanted / wanted.std(), abs=0.02)


def test_copies_do_not_fool_the_choice_of_penalty():
    x, y = blobs([25, 25], 1)
    y = np.random.default_rng(0).permutation(y)
    groups = np.repeat(np.arange(50), 4)
    assert max(fitted(x[groups], y[groups], groups)[1].val_accuracy) < 0.65
    assert max(fitted(x[groups], y[groups])[1].val_accuracy) > 0.9


def test_one_image_a_class_is_enough_to_fit():
    x, y = blobs([1, 1, 1], 1)
    assert fitted(x, y)[0](x).argmax(1).tolist() == [0, 1, 2]


def test_unfamiliar_spares_new_images_even_where_training_images_are_copies():
    groups = np.repeat(np.arange(300), 6)
    x, new = blobs([100] * 3, 1)[0][groups], blobs([300] * 3, 2)[0]
    familiar = Familiar.fit(x, groups, x, groups)
    assert 0 < familiar.is_unfamiliar(new).mean() < 0.05
    assert familiar.is_unfamiliar(new * torch.linspace(0, 2, WIDTH)).mean() > 0.95


@pytest.mark.parametrize("name", ["vit", "cnn", "test_vit", "test_convnext"])
def test_heat_lies_on_what_decides_the_class(name, tiny, tmp_path):
    torch.manual_seed(0)
    backbone = Backbone(resolve(tiny.get(name) or tiny_timm(tmp_path / name, name)), 160)
    plain = np.full((160, 160, 3), 128, np.uint8)
    marked = plain.copy()
    marked[:64, 96:] = (255, 0, 0)
    head = Head(backbone.width, 2).requires_grad_(False)
    with torch.no_grad():
        features = backbone(as_floats(torch.tensor(np.stack([plain, marked]))))
        head.standardise(features)
        head.linear.weight.copy_(features - head.centre)
    heat = heat_map(SavedModel(Classifier(backbone, head), ["a", "b"]), marked, 1)
    half = len(heat) // 2
    assert heat.max() == 1 and heat[:half, -half:].sum() > 0.6 * heat.sum()
