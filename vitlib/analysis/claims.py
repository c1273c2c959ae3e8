"""What each thesis concludes, each as one contrast that records can test."""

from collections.abc import Iterator
from typing import Any

from vitlib.analysis.quoted import ACCURACY, MINUTES
from vitlib.analysis.verdicts import Claim
from vitlib.runs.labels import LENET

_SPLIT = {"split": "random", "test_share": 0.04}
_KITTI = {**_SPLIT, "dataset": "kitti", "lr_scale": 1}
_SMALL = {**_KITTI, "size": "small"}
_CIFAR = {**_SPLIT, "dataset": "cifar10", "lr_scale": 1}
_NORB = {**_SPLIT, "dataset": "smallnorb", "task": "category", "lr_scale": 1}
_WORDS = {"regular": "fine-tuned", "frozen": "frozen"}


def _arm(name: str) -> dict[str, str]:
    return dict(zip(("family", "mode"), name.split(), strict=True))


def _printed(table: str, arm: str, source: dict[str, dict[str, str]] = ACCURACY) -> str:
    return source[table][arm].partition(" ")[0]


def _versus(text: str, table: str, chapter: str, where: Any, a: str, b: str, **rest: Any) -> Claim:
    reported = f"{_printed(table, a)} against {_printed(table, b)}%" + rest.pop("remark", "")
    return Claim(text, reported, chapter, where, _arm(a), _arm(b), **rest)


MONNE = [
    *(
        _versus(
            f"KITTI {size}: the {word} ViT beats the {word} CNN",
            f"KITTI {size}",
            "exp1_kitti",
            {**_KITTI, "size": size},
            f"ViT {mode}",
            f"CNN {mode}",
            remark=", not significant" if (size, mode) == ("medium", "regular") else "",
        )
        for mode, word in _WORDS.items()
        for size in ("small", "medium", "large")
    ),
    *(
        _versus(f"KITTI small: {text}", "KITTI small", "exp1_kitti", _SMALL, a, b)
        for text, a, b in (
            ("the frozen ViT beats even the fine-tuned ViT", "ViT frozen", "ViT regular"),
            ("the CNN from scratch beats the fine-tuned CNN", "CNN scratch", "CNN regular"),
        )
    ),
    Claim(
        "KITTI small: the frozen CNN stays under 50% (we estimate 50% less its accuracy)",
        f"{_printed('KITTI small', 'CNN frozen')}%",
        "exp1_kitti",
        _SMALL,
        _arm("CNN frozen"),
        0.5,
        reverse=True,
    ),
    Claim(
        "The frozen ViT gains from KITTI small to large",
        f"{_printed('KITTI small', 'ViT frozen')} to {_printed('KITTI large', 'ViT frozen')}%",
        "exp1_kitti",
        _KITTI | _arm("ViT frozen"),
        {"size": "large"},
        {"size": "small"},
    ),
    Claim(
        "KITTI small: the ViT takes longer to fine-tune than the CNN",
        " against ".join(_printed("KITTI small", f"{f} regular", MINUTES) for f in ("ViT", "CNN"))
        + " min, not significant",
        "exp1_kitti",
        _SMALL,
        _arm("ViT regular"),
        _arm("CNN regular"),
        metric="train_seconds",
    ),
    *(
        Claim(
            f"KITTI small: half the learning rate does not help the {words}",
            f"{_printed('KITTI small, half rate', arm)} against {_printed('KITTI small', arm)}%",
            "exp1_half_lr",
            _SMALL | _arm(arm) | {"lr_scale": [0.5, 1]},
            {"lr_scale": 0.5},
            {"lr_scale": 1},
            "no better",
        )
        for arm, words in (("CNN regular", "fine-tuned CNN"), ("CNN scratch", "CNN from scratch"))
    ),
    *(
        _versus(
            f"Gray CIFAR-10: the {word} ViT beats the {word} CNN",
            "Gray CIFAR-10",
            "exp2_cifar",
            {**_CIFAR, "gray": True},
            f"ViT {mode}",
            f"CNN {mode}",
        )
        for mode, word in _WORDS.items()
    ),
    *(
        _versus(
            f"Gray CIFAR-10: the fine-tuned {family} beats the CNN from scratch",
            "Gray CIFAR-10",
            "exp2_cifar",
            {**_CIFAR, "gray": True},
            f"{family} regular",
            "CNN scratch",
        )
        for family in ("ViT", "CNN")
    ),
    *(
        Claim(
            f"CIFAR-10: colour does not matter to the frozen {family}",
            "argued without a colour run",
            "exp2_cifar",
            _CIFAR | _arm(f"{family} frozen"),
            {"gray": False},
            {"gray": True},
            "same",
        )
        for family in ("ViT", "CNN")
    ),
    _versus(
        "smallNORB: the fine-tuned ViT and CNN are level",
        "smallNORB",
        "exp3_structured",
        _NORB,
        "ViT regular",
        "CNN regular",
        kind="same",
    ),
]

_MHA, _CONV, _FEW = {"family": "Mha2d"}, {"family": "Conv2d"}, {"backgrounds": [1, 2, 4, 8]}


def _lenet(text: str, reported: str, chapter: str, a: Any, b: Any, **rest: Any) -> Claim:
    """Whatever ``a``, ``b`` and ``where`` do not name is as in the baseline."""
    base = {key: value for key, value in LENET.items() if key not in a}
    where = {"dataset": "mnist", **base, **rest.pop("where", {})}
    return Claim(text, reported, chapter, where, a, b, **rest)


def _switch(text: str, reported: str, key: str, **rest: Any) -> Claim:
    return _lenet(text, reported, "exp5_components", {key: True}, {key: False}, where=_MHA, **rest)


COLLE = [
    _lenet(
        "H1: with 1 to 8 backgrounds, attention generalises better",
        "accepted",
        "exp4_backgrounds",
        _MHA | _FEW,
        _CONV | _FEW,
    ),
    _lenet(
        "H2: more backgrounds help (64 against 1, attention)",
        "accepted",
        "exp4_backgrounds",
        {"backgrounds": 64},
        {"backgrounds": 1},
        where=_MHA,
    ),
    _switch("H3: LayerNorm helps attention", "accepted", "layer_norm"),
    _switch(
        "H4: positional encoding does not help",
        "the hypothesis that it helps was rejected",
        "pos_encoding",
        kind="no better",
    ),
    *(
        _lenet(
            f"H5: four {layer} layers generalise better than one",
            f"left open; {fate}",
            "exp6_architecture",
            {"depth": 4},
            {"depth": 1},
            where={"family": layer, "pooling": False},
        )
        for layer, fate in (("Conv2d", "collapses at eight"), ("Mha2d", "collapses beyond two"))
    ),
    _lenet(
        "H6: a middling head count is no better than the extremes (4 against 1 and 16)",
        "the hypothesis of a peak was rejected",
        "exp5_components",
        {"heads": 4},
        {"heads": [1, 16]},
        where=_MHA | {"first_width": 16},
        kind="no better",
    ),
    _lenet(
        "With 64 backgrounds the CNN leads",
        "seen in Fig. 10",
        "exp4_backgrounds",
        _CONV,
        _MHA,
        where={"backgrounds": 64},
    ),
    _switch(
        "A residual connection makes no difference", "seen in Fig. 15", "residual", kind="same"
    ),
    *(
        _lenet(
            f"Max-pooling helps {layer}",
            "seen in Fig. 13",
            "exp6_architecture",
            {"pooling": True},
            {"pooling": False},
            where={"family": layer},
        )
        for layer in ("Conv2d", "Mha2d")
    ),
    _lenet(
        "Sixteen heads train more slowly than one",
        "stated without a figure",
        "exp5_components",
        {"heads": 16},
        {"heads": 1},
        where=_MHA | {"first_width": 16},
        metric="train_seconds",
    ),
]

CLAIMS = {"Monné": MONNE, "Collé": COLLE}


def duels() -> Iterator[Claim]:
    """The claims that set attention against convolution in accuracy, both trained alike."""
    for claim in (claim for claims in CLAIMS.values() for claim in claims):
        arms = [side for side in (claim.a, claim.b) if isinstance(side, dict)]
        families, modes = ({arm.get(key) for arm in arms} for key in ("family", "mode"))
        if claim.metric == "test_accuracy" and len(families - {None}) == 2 and len(modes) == 1:
            yield claim
