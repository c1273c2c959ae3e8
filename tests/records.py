"""Made-up records whose statistics can be worked out on paper."""

from helpers import fake_record

HIGH, LOW, NOISY = (
    [0.90, 0.92, 0.91, 0.93, 0.94],
    [0.70, 0.71, 0.72, 0.73, 0.74],
    [0.8, 0.99, 0.9, 0.99, 0.85],
)
SIZES = {"n_train": 80, "n_val": 16, "n_test": 4, "epochs": 8}


def arm(family, accuracies, about=None, settings=None, result=None, store="store"):
    for seed, accuracy in enumerate(accuracies):
        if accuracy is not None:
            fake_record(
                store,
                seed,
                accuracy,
                about={"family": family, "model": family.lower()} | (about or {}),
                settings={"mode": "frozen", "weights": family} | (settings or {}),
                result=SIZES | (result or {}),
            )
