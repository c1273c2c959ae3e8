"""Do the 95% intervals hold their level, in every design? A seeded simulation.

    python benchmarks/intervals.py [data sets per row]

Each data set is drawn afresh and split by vitlib's own functions. Three arms learn a nearest-mean
rule from features of their own, so they share training images as real runs do. Two are equally
good, and one is worse. Their true accuracy on new images is known in closed form.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from vitlib.analysis import pooled
from vitlib.analysis.intervals import Reuse, Scores, difference, level
from vitlib.runs import splits

MOST_DECISIVE, LEAST_COVERED = 0.07, 0.92
# Relative sizes. The largest of the uneven groups holds a quarter of the images.
GROUPS = {"few": np.ones(6), "uneven": 1 / np.arange(1, 26), "many": 1 / np.arange(10, 150)}


@dataclass(frozen=True)
class Case:
    design: str
    images: int = 200
    groups: str = ""  # one of GROUPS
    seeds: int = 5
    shots: int = 0
    others: int = 0  # test images outside the pool
    test_share: float = 0.2
    features: int = 8
    signal: float = 0.9  # the best possible accuracy is Φ(signal)
    luck: float = 0.0  # of a seed's initial weights
    balanced: bool = False  # one class is rare, and both weigh the same
    rarity: int = 5  # then one image in so many is of that class
    pure: bool = False  # each group has one class, as a patient has one diagnosis
    search: int = 1  # each seed keeps the best of so many rules, by its validation images
    every: int = 1  # one test image in so many is scored, as under a corruption
    validation: bool = False  # the validation images are scored, in place of the test images

    @property
    def flattered(self) -> bool:
        """A score on the images that chose the rule is too high, and no interval mends that."""
        return self.validation and self.search > 1

    def __str__(self) -> str:
        changed = [f"{k} {v}" for k, v in vars(self).items() if v != getattr(Case, k, v)]
        return ", ".join([self.design, *changed])


CASES = [
    Case("random"),
    Case("random", 100, features=40),
    Case("random", 100, features=1),
    Case("random", 750, test_share=0.04),
    Case("random", seeds=3),
    Case("random", seeds=10, features=40),
    Case("random", signal=2),
    Case("random", 500, shots=5),
    Case("grouped", 300, "few"),
    Case("grouped", 300, "uneven"),
    Case("grouped", 300, "few", pure=True),
    Case("grouped", 1000, "many"),
    Case("grouped, groups not stored", 1000, "many"),
    Case("unused", 100, others=300, features=1),
    Case("unused", 100, others=3000),
    Case("unused", 100, others=3000, features=40),
    Case("publisher", others=500),
    Case("publisher", others=500, seeds=10, features=40),
    Case("publisher", others=500, signal=2.2),
    Case("publisher", others=500, shots=5),
    Case("publisher", 300, "uneven", others=300),
    Case("publisher", others=100, balanced=True, signal=1.5, rarity=33),
    Case("publisher", others=500, balanced=True, signal=1.5, rarity=50),
    Case("digits", 2000, others=400),
    Case("digits", 2000, others=2000, luck=0.15),
    Case("digits", 2000, others=2000, luck=0.15, seeds=3),
    Case("further test", 200, others=500),
    Case("further test", 500, others=500, shots=5),
    Case("folds", 100, features=40),
    Case("folds", 1000),
    Case("folds", signal=2.2),
    Case("folds", 1000, shots=5),
    Case("folds", 1000, shots=25, features=40),
    Case("folds", balanced=True),
    Case("folds", seeds=3),
    Case("grouped folds", 300, "few"),
    Case("grouped folds", 300, "uneven"),
    Case("grouped folds", 300, "uneven", shots=5, pure=True),
    Case("random", luck=0.1, search=3),
    Case("publisher", others=500, luck=0.1, search=3),
    Case("folds", luck=0.1, search=3),
    Case("folds", 420, shots=25, luck=0.2, search=8),
    Case("random", 500, every=5),
    Case("publisher", others=500, every=5),
    Case("folds", 420, every=5),
    Case("folds", 420, shots=5, every=5),
    Case("grouped folds", 1000, "many", every=20),
    Case("random", validation=True),
    Case("random", 750, test_share=0.04, validation=True),
    Case("random", 500, shots=5, validation=True),
    Case("publisher", others=500, validation=True),
    Case("folds", 420, validation=True),
    Case("grouped", 1000, "many", validation=True),
    Case("grouped", 300, "few", validation=True),
    Case("grouped", 300, "uneven", validation=True),
    Case("grouped folds", 1000, "many", validation=True),
    Case("grouped folds", 300, "few", validation=True),
    Case("grouped folds", 300, "uneven", validation=True),
    Case("random", luck=0.1, search=3, validation=True),
    Case("compare", 100),
    Case("compare", 100, features=40),
    Case("compare", 100, features=40, signal=0.3),
    Case("compare", 100, signal=2.2),
    Case("compare", balanced=True),
    Case("compare", 300, "few"),
    Case("compare", 300, "uneven"),
    Case("compare", 300, "few", pure=True),
    Case("compare", 300, "uneven", pure=True),
]


def layout(case: Case, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Labels and groups."""
    labels = (np.arange(count) % (case.rarity if case.balanced else 2) == 0).astype(int)
    sizes = GROUPS.get(case.groups)
    if sizes is None:
        return labels, np.arange(count)
    groups = np.sort(rng.choice(len(sizes), count, p=sizes / sizes.sum()))
    return groups % 2 if case.pure else labels, groups


def draw_splits(case: Case, labels: np.ndarray, groups: np.ndarray) -> list[splits.Split]:
    seeds, shares = range(case.seeds), (0.16, case.test_share)
    if "folds" in case.design or case.design in ("compare", "further test"):
        drawn = splits.folds(labels, groups, 5)[: case.seeds]
    elif "grouped" in case.design:
        drawn = [splits.grouped_split(labels, groups, seed, *shares) for seed in seeds]
    else:
        shares = (0.16, 0) if case.design in ("publisher", "digits") else shares
        drawn = [splits.random_split(labels, seed, *shares) for seed in seeds]

    def few(rows: np.ndarray, seed: int) -> np.ndarray:
        return rows[splits.stratified_order(labels[rows], seed)[: 2 * case.shots or None]]

    others = case.images + np.arange(case.others)
    return [
        splits.Split(few(x.train, n), few(x.val, n), others if case.others else x.test)
        for n, x in enumerate(drawn)
    ]


def scored(case: Case, split: splits.Split) -> np.ndarray:
    return split.val if case.validation else split.test[:: case.every]


def learn(
    case: Case,
    signal: float,
    labels: np.ndarray,
    groups: np.ndarray,
    drawn: list[splits.Split],
    hardness: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Whether each seed is right on each of its test images, in each data set; and the truth."""
    sign, grouped = 2 * labels - 1, 0.2 * bool(case.groups)
    shape = (len(hardness), len(labels), case.features)
    x = rng.standard_normal(shape, np.float32) * (1 - grouped) ** 0.5
    if grouped:  # a group is easier or harder for an arm
        effects = rng.standard_normal((shape[0], groups.max() + 1, shape[2]), np.float32)
        x += effects[:, groups] * sign[:, None] * grouped**0.5
    x[..., 0] = 0.8 * x[..., 0] + 0.6 * hardness + signal * sign  # the arms share some mistakes

    def answers(w: np.ndarray, cut: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return ((x[:, rows] @ w[..., None])[..., 0] - cut[..., None]) * sign[rows] > 0

    right, truths = [], []
    for split in drawn:
        one, other = (x[:, split.train[labels[split.train] == k]].mean(1) for k in (1, 0))
        w = one - other + rng.normal(0, 4 * case.luck, (case.search, *one.shape)).astype(np.float32)
        w /= np.linalg.norm(w, axis=2, keepdims=True)
        cut = ((one + other) / 2 * w).sum(2)
        best = answers(w, cut, split.val).sum(2).argmax(0), np.arange(len(x))
        w, cut = w[best], cut[best]
        right.append(answers(w, cut, scored(case, split)))
        truths += [ndtr(signal * w[:, 0] - cut), ndtr(signal * w[:, 0] + cut)]
    return np.concatenate(right, 1), float(np.mean(truths))


def simulate(case: Case, count: int) -> tuple[float, float, float, float]:
    """The shares decisive between equal arms, with the gap covered, with the level covered, and
    in which the true gap is found."""
    rng = np.random.default_rng(0)
    labels, groups = layout(case, case.images, rng)
    drawn = draw_splits(case, labels, groups)
    if case.others:
        more = layout(case, case.others, rng)
        labels, groups = np.r_[labels, more[0]], np.r_[groups, groups.max() + 1 + more[1]]
    hardness = rng.standard_normal((count, len(labels)), np.float32)
    arms = [learn(case, k * case.signal, labels, groups, drawn, hardness, rng) for k in (1, 1, 0.7)]
    rights, truths = zip(*arms, strict=True)
    tested = np.concatenate([scored(case, split) for split in drawn])
    seeds = np.repeat(np.arange(len(drawn)), [len(scored(case, split)) for split in drawn])
    units, classes = groups[tested], labels[tested] if case.balanced else None
    train, val, test = np.mean([[len(x.train), len(x.val), len(x.test)] for x in drawn], 0)
    test /= case.every if case.others else 1
    reuse = Reuse.of(case.images, train, val, test, fixed=bool(case.others))
    if case.validation:
        reuse = Reuse.of_validation(case.images, val, bool(case.groups))
    if case.design == "digits":
        reuse = Reuse(fixed=case.others)

    def scores(right: np.ndarray) -> Scores:
        by_seed = case.validation or case.design in ("random", "grouped, groups not stored")
        images = None if by_seed else pooled.Jackknife.of(right, units, classes, seeds)
        return Scores(np.bincount(seeds, right) / np.bincount(seeds), reuse, images)

    def intervals(*right: np.ndarray) -> list[tuple[float | None, float | None]]:
        if case.design == "compare":
            gaps = [pooled.gap(right[0], x, units, classes, folds=True) for x in right[1:]]
            return [(x.low, x.high) for x in (*gaps, pooled.share(right[0], units, classes, True))]
        a, equal, worse = map(scores, right)
        alone = replace(a, images=None) if case.design == "digits" else a
        return [
            (x.ci_low, x.ci_high)
            for x in (difference(a, equal), difference(a, worse), level(alone))
        ]

    low, high = np.array([intervals(*each) for each in zip(*rights, strict=True)], float).T
    wanted = np.array([0, truths[0] - truths[2], truths[0]])[:, None]
    missed = ((low > wanted) | (high < wanted)).sum(1) / np.isfinite(low).sum(1)
    return missed[0], 1 - missed[1], 1 - missed[2], float((low[1] > 0).mean())


def main() -> None:
    count, held = int(sys.argv[1]) if sys.argv[1:] else 1500, True
    print("| Design | Decisive | Gap covered | Level covered | Gap found |\n|---|---|---|---|---|")
    for case in CASES:
        shares = simulate(case, count)
        held &= shares[0] <= MOST_DECISIVE and shares[1] >= LEAST_COVERED
        held &= shares[2] >= LEAST_COVERED or case.flattered
        print(f"| {case} |", " | ".join(f"{share:.1%}" for share in shares), "|", flush=True)
    sys.exit(0 if held else "A design does not hold its level.")


if __name__ == "__main__":
    main()
