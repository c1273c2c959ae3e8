"""What has been run, and what has not."""

from collections.abc import Iterator

import pandas as pd

from vitlib.analysis.contrasts import Where, select
from vitlib.analysis.quoted import MINUTES
from vitlib.analysis.verdicts import differences
from vitlib.progress import duration
from vitlib.report.blocks import Badge, Block, stylesheet, table
from vitlib.report.tables import groups

# Each command, the runs that show it was made, and Monné's table of times.
_PROTOCOL: list[tuple[str, Where, str]] = [
    *(
        (
            f"exp1_kitti.ipynb -p size {s}",
            {"dataset": "kitti", "size": s, "lr_scale": 1},
            f"KITTI {s}",
        )
        for s in ("small", "medium", "large")
    ),
    ("exp1_half_lr.ipynb", {"lr_scale": 0.5}, ""),
    ("leakage.ipynb", {"dataset": "kitti", "split": "grouped"}, ""),
    ("exp2_cifar.ipynb", {"dataset": "cifar10"}, "Gray CIFAR-10"),
    ("exp3_structured.ipynb", {"dataset": "smallnorb"}, "smallNORB"),
    ("exp4_backgrounds.ipynb", {"backgrounds": 64}, ""),
    ("exp5_components.ipynb", {"heads": 16}, ""),
    ("exp6_architecture.ipynb", {"depth": 8}, ""),
]


def published(runs: pd.DataFrame) -> Iterator[Block]:
    rows = [
        {
            "Notebook": name,
            "Runs": len(own),
            "Hardware": hardware,
            "Training": duration(own["train_seconds"].sum()),
        }
        for (name, hardware), own in groups(
            runs.sort_values("experiment"), "experiment", "hardware"
        )
    ]
    yield stylesheet()
    yield table(rows, "Each frozen run is charged for its features, so these overstate the total.")


def full_protocol(runs: pd.DataFrame) -> Iterator[Block]:
    rows = []
    for command, where, times in _PROTOCOL:
        own = select(runs, {**where, "profile": "paper"})
        minutes = sum(float(cell.partition(" ")[0]) for cell in MINUTES.get(times, {}).values())
        rows.append(
            {
                "Command": f"papermill notebooks/{command} -p profile paper",
                "Status": Badge(f"{len(own)} runs" if len(own) else "not run"),
                "Departures": "; ".join(differences(own)),
                "Thesis's GPU time": duration(5 * 60 * minutes) if minutes else None,
            }
        )
    yield table(
        rows,
        "The last column adds up Monné's quoted times for five arms and five seeds.",
        below="Departures",
    )
