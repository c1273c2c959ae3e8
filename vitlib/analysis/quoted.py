"""Numbers quoted from Monné's thesis, as printed. None of them is ours."""

from collections.abc import Mapping
from typing import Any

ARMS = ("CNN regular", "CNN frozen", "CNN scratch", "ViT regular", "ViT frozen")
_HALVED = ("CNN regular", "CNN scratch")


def _table(*cells: str, arms: tuple[str, ...] = ARMS) -> dict[str, str]:
    return {arm: cell.replace(" ", " ± ") for arm, cell in zip(arms, cells, strict=True)}


# Test accuracy in %. The ± appear to be fractions. Tables 5.1 to 5.5 and C.1 to C.3.
ACCURACY = {
    "KITTI small": _table("73.23 0.033", "46.52 0.031", "77.14 0.011", "87.93 0.05", "89.99 0.025"),
    "KITTI medium": _table(
        "75.51 0.025", "46.63 0.043", "78.74 0.026", "81.94 0.076", "94.59 0.096"
    ),
    "KITTI large": _table(
        "84.25 0.011", "38.77 0.016", "85.98 0.042", "95.32 0.022", "97.33 0.035"
    ),
    "Gray CIFAR-10": _table(
        "94.23 0.0077", "76.66 0.0049", "93.98 0.0089", "96.26 0.0036", "96 0.0044"
    ),
    "smallNORB": _table(
        "96.85 0.0078", "90.80 0.0037", "96.08 0.017", "96.82 0.0042", "96.14 0.0014"
    ),
    "KITTI small, half rate": _table("71.91 0.024", "76.52 0.018", arms=_HALVED),
    "KITTI medium, half rate": _table("75.80 0.034", "78.12 0.029", arms=_HALVED),
    "KITTI large, half rate": _table("81.19 0.039", "85.92 0.023", arms=_HALVED),
}

# Training time in minutes. Tables B.1 to B.5.
MINUTES = {
    "KITTI small": _table("37.25 3.61", "15.77 8.25", "31.73 11.70", "83.35 5.53", "75.88 10.73"),
    "KITTI medium": _table(
        "62.050 2.95", "26.68 2.01", "84.87 15.23", "99.10 15.63", "128.91 5.70"
    ),
    "KITTI large": _table(
        "116.86 27.76", "134.03 20.65", "99.20 24.40", "208.23 54.18", "241.50 67.11"
    ),
    "Gray CIFAR-10": _table(
        "133.88 16.35", "122.61 26.85", "57.03 24.8", "149.76 22.62", "158.35 38.86"
    ),
    "smallNORB": _table("28.87 2.45", "36.16 9.4", "32.87 4.47", "39.28 3.33", "61.08 19.7"),
}


def counterpart(run: Mapping[str, Any], table: dict[str, dict[str, str]] = ACCURACY) -> str | None:
    """What the thesis prints for the cell that this run re-runs, if it has one."""
    if run["synthetic"] or run["split"] != "random" or run["lr_scale"] not in (1, 0.5):
        return None
    name = {
        "kitti": f"KITTI {run['size']}",
        "cifar10": "Gray CIFAR-10" if run["gray"] else "",
        "smallnorb": "smallNORB" if run["task"] == "category" else "",
    }.get(run["dataset"], "") + (", half rate" if run["lr_scale"] == 0.5 else "")
    return table.get(name, {}).get(f"{run['family']} {run['mode']}")
