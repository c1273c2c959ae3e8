"""`vitlib compare` beside timm features with scikit-learn, on folders made from real data.

    python benchmarks/own_images.py [quality] [heads] [speed] [growth]

Needs CIFAR-10, MNIST and KITTI. Each part takes some minutes on two cores.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
import transformers
from common import cold, peak_gb, timed
from PIL import Image
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from vitlib import compare, features, load_dataset, load_model
from vitlib.analysis.pooled import calibration_error
from vitlib.data.dataset import Dataset
from vitlib.models.classifier import Head
from vitlib.own.comparison import CNN, VIT
from vitlib.runs.splits import balanced_subset
from vitlib.training.logistic import fit_logistic

SIDE, TESTS = 96, 1000  # for quality


@dataclass(frozen=True)
class Kind:
    source: str
    counts: dict[str, int]  # training images per class
    wrong: float = 0  # the share of their labels that is flipped
    metric: str = "accuracy"


TEN = "airplane automobile bird cat deer dog frog horse ship truck".split()  # noqa: SIM905
KINDS = {
    "natural": Kind("cifar10", dict.fromkeys(TEN, 40)),
    "look-alike": Kind("cifar10", dict.fromkeys(("cat", "deer", "dog", "horse"), 75)),
    "5% wrong": Kind("cifar10", dict.fromkeys(TEN, 40), wrong=0.05),
    "uneven": Kind("cifar10", {"bird": 240, "cat": 90, "frog": 40, "ship": 20}, metric="balanced"),
    "digits": Kind("mnist", dict.fromkeys("0123456789", 30)),
}


def write(
    data: Dataset, rows: Sequence[int] | np.ndarray, folder: Path, side: int = 0
) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{row}.{'jpg' if side else 'png'}" for row in rows]
    for row, path in zip(rows, paths, strict=True):
        picture = data.picture(row)
        (picture.resize((side, side)) if side else picture).save(path)
    return paths


def write_kind(kind: Kind, root: Path) -> set[str]:
    """Writes train/ and test/ with the same class shares; returns the files labelled wrongly."""
    data, rng = load_dataset(kind.source, data="real"), np.random.default_rng(0)
    files, total = [], sum(kind.counts.values())
    for name, count in kind.counts.items():
        rows = rng.permutation(np.flatnonzero(data.labels == data.classes.index(name))[:4000])
        files += write(data, rows[:count], root / "train" / name)
        write(data, rows[count : count + TESTS * count // total], root / "test" / name)
    flipped = set()
    for index in rng.permutation(total)[: round(kind.wrong * total)]:
        other = rng.choice([name for name in kind.counts if name != files[index].parent.name])
        files[index].rename(root / "train" / other / files[index].name)
        flipped.add(f"{other}/{files[index].name}")
    return flipped


def reference(balanced: bool) -> Pipeline:
    head = LogisticRegressionCV(
        max_iter=1000,
        class_weight="balanced" if balanced else None,
        scoring="balanced_accuracy" if balanced else "accuracy",
        l1_ratios=(0,),
        use_legacy_attributes=False,
    )
    return make_pipeline(StandardScaler(), head)


@torch.no_grad()
def plain(root: Path, balanced: bool) -> np.ndarray:
    """The test images' probabilities, as a user would get them without vitlib."""
    net = timm.create_model(CNN, pretrained=True, num_classes=0).eval()
    config = timm.data.resolve_model_data_config(net) | {"input_size": (3, SIDE, SIDE)}
    transform = timm.data.create_transform(**config | {"crop_pct": 1.0})
    train, test = (sorted(root.glob(f"{part}/*/*")) for part in ("train", "test"))
    images = torch.stack([transform(Image.open(path)) for path in train + test])
    features = torch.cat([net(batch) for batch in images.split(64)]).numpy()
    model = reference(balanced)
    model.fit(features[: len(train)], [path.parent.name for path in train])
    return model.predict_proba(features[len(train) :])


def ours(root: Path, metric: str) -> np.ndarray:
    """With the same one backbone. The time includes cross-validation and the report."""
    result = compare(root / "train", metric=metric, vit=CNN, image_size=SIDE, device="cpu")
    model = load_model(result.out)
    table = model.predict(sorted(root.glob("test/*/*")))  # whose class may not be the likeliest
    return (table[["class"]].to_numpy() == model.classes) * table[["probability"]].to_numpy()


def scored(method: Callable[[], np.ndarray], truth: np.ndarray) -> str:
    found: list[np.ndarray] = []
    seconds = timed(lambda: found.append(method()))
    predicted, confidence = found[0].argmax(1), found[0].max(1)
    return (
        f"accuracy {np.mean(predicted == truth):.1%}, "
        f"balanced {balanced_accuracy_score(truth, predicted):.1%}, "
        f"calibration error {calibration_error(confidence, predicted == truth):.3f}, "
        f"{seconds:.0f} s"
    )


def quality() -> None:
    print(f"{CNN} at {SIDE} px, {TESTS:,} test images")
    for name, kind in KINDS.items():
        with cold() as root:
            flipped, tests = write_kind(kind, root), sorted(root.glob("test/*/*"))
            truth = np.unique([path.parent.name for path in tests], return_inverse=True)[1]
            print(f"{name}\n  vitlib:       {scored(partial(ours, root, kind.metric), truth)}")
            print(
                f"  scikit-learn: {scored(partial(plain, root, kind.metric != 'accuracy'), truth)}"
            )
            out = root / "runs" / "compare-train"
            if flipped:
                first = pd.read_csv(out / "review.csv")["file"][: len(flipped)]
                print(f"  {first.isin(flipped).sum()} of {len(flipped)} flips in the first 5%")
            others = {"same kind": tests[::4]}
            for source in sorted({"cifar10", "mnist", "kitti"} - {kind.source}):
                others[source] = write(
                    load_dataset(source, data="real"), range(-60, 0), root / source, SIDE
                )
            model = load_model(out)
            shares = (f"{k} {model.predict(v)['unfamiliar'].mean():.1%}" for k, v in others.items())
            print(f"  unfamiliar: {', '.join(shares)}", flush=True)


def heads(draws: int = 10) -> None:
    """One folder's gap is uncertain by a point or two, so redraw each kind from shared features."""
    pools = {}
    for source, count in (("cifar10", 4000), ("mnist", 1000)):
        data = load_dataset(source, data="real")
        data = data.take(balanced_subset(data.labels, count))
        pools[source] = features(CNN, data, SIDE, device="cpu"), np.array(data.classes)[data.labels]
    for name, kind in KINDS.items():
        (x, names), balanced, gaps = pools[kind.source], kind.metric == "balanced", []
        counts = list(kind.counts.values())
        for seed in range(draws):
            rng = np.random.default_rng(seed)
            rows = [rng.permutation(np.flatnonzero(names == each)) for each in kind.counts]
            trains, tests = zip(
                *(np.split(r, [n]) for r, n in zip(rows, counts, strict=True)), strict=True
            )
            y, truth = (
                np.repeat(range(len(rows)), list(map(len, part))) for part in (trains, tests)
            )
            flipped = rng.permutation(len(y))[: round(kind.wrong * len(y))]
            y[flipped] = (y[flipped] + rng.integers(1, len(rows), len(flipped))) % len(rows)
            train, test = (torch.tensor(x[np.concatenate(part)]) for part in (trains, tests))
            head = Head(x.shape[1], len(rows))
            head.standardise(train)
            fit_logistic(head, train, torch.tensor(y), np.arange(len(y)), balanced)
            answers = (
                head(test).argmax(1),
                reference(balanced).fit(train.numpy(), y).predict(test.numpy()),
            )
            first, second = (100 * balanced_accuracy_score(truth, each) for each in answers)
            gaps.append(first - second)
        error = np.std(gaps, ddof=1) / np.sqrt(draws)
        print(f"{name}: {np.mean(gaps):+.1f} ± {error:.1f} points against scikit-learn", flush=True)


def write_even(root: Path, count: int, side: int) -> Path:
    data = load_dataset("cifar10", data="real")
    for label, name in enumerate(data.classes):
        write(data, np.flatnonzero(data.labels == label)[: count // 10].tolist(), root / name, side)
    return root


@torch.no_grad()
def forward(models: list[torch.nn.Module], count: int) -> None:
    for model in models:
        for _ in range(count // 25):
            model(torch.randn(25, 3, 224, 224))


def speed(count: int = 500) -> None:
    models = [
        timm.create_model(CNN, pretrained=True).eval(),
        transformers.AutoModel.from_pretrained(VIT),
    ]
    bare = timed(lambda: forward(models, count))
    with cold() as scratch:
        root = write_even(scratch / "images", count, 320)
        whole = timed(lambda: compare(root, device="cpu"))
    print(f"default compare, {count} images: {whole:.0f} s, {whole / bare:.2f}× a forward pass")


def growth(counts: Sequence[int] = (5_000, 50_000)) -> None:
    """At 16 px the forward pass, which is linear, hides nothing."""
    for count in counts:
        with cold() as scratch:
            root = write_even(scratch / "images", count, 32)
            seconds = timed(partial(compare, root, vit=CNN, image_size=16, folds=2, device="cpu"))
        print(
            f"{count:,} images: {seconds:.0f} s, {1000 * seconds / count:.1f} ms each, "
            f"{peak_gb():.1f} GB"
        )


if __name__ == "__main__":
    for part in (quality, heads, speed, growth):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
