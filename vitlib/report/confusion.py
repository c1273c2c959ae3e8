"""A confusion matrix as a shaded table, which needs no script."""

from collections.abc import Sequence
from html import escape

import numpy as np

from vitlib.analysis.stats import confusion
from vitlib.report.blocks import Block, note, table

_MOST_CLASSES = 30


def confusion_table(labels: np.ndarray, predicted: np.ndarray, classes: Sequence[str]) -> Block:
    if len(classes) > _MOST_CLASSES:
        wrong = np.c_[labels, predicted][labels != predicted]
        pairs, totals = np.unique(wrong, axis=0, return_counts=True)
        rows = [
            {
                "True class": classes[pairs[i, 0]],
                "Taken for": classes[pairs[i, 1]],
                "Images": totals[i],
            }
            for i in np.argsort(-totals)[:20]
        ]
        return table(rows, "The commonest confusions; there are too many classes for a matrix.")
    lines = []
    for name, row in zip(classes, confusion(labels, predicted, len(classes)), strict=True):
        cells = "".join(f'<td class="s{round(4 * n / max(row.sum(), 1))}">{n}</td>' for n in row)
        lines.append(f"<tr><th>{escape(name)}</th>{cells}</tr>")
    head = "".join(f"<th>{escape(name)}</th>" for name in classes)
    caption = note("Test images by true class (rows) and predicted class (columns).", "caption")
    return Block(
        f'<div class="vl-scroll"><table class="vl-table vl-confusion"><thead><tr><th></th>{head}'
        f"</tr></thead><tbody>{''.join(lines)}</tbody></table></div>{caption.html}"
    )
