"""Display names for each setting, in tables' labels and in the run browser.

A run's `condition` is made of these words, and so is a link to a view of the browser. To keep
both working, add terms, and change none.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Term:
    title: str
    phrase: str  # for a value other than the default, which fills the braces
    default: str = ""  # words for the default, where it has to be said
    short: str = ""  # in a label, if not the phrase

    def in_label(self, value: Any) -> str:
        return (self.short or self.phrase).format(value)


TERMS = {  # an arm's label names its options in this order
    "task": Term("Task", "task {}", "no named task", "{}"),
    "gray": Term("Colour", "gray", "colour"),
    "test_share": Term("Test share", "{:.0%} held out", short="{:.0%} test"),
    "train_share": Term(
        "Training images",
        "{:.0%} of the training images",
        "all training images",
        "{:.0%} of training",
    ),
    "shots": Term("Labels", "{:g} per class", "all labels"),
    "class_weights": Term("Class weights", "class weights: {}", "unweighted classes"),
    "image_size": Term("Image size", "{} px"),
    "recipe": Term("Recipe", "{} recipe"),
    "lr_scale": Term(
        "Learning rate", "learning rate × {:g}", "the recipe's learning rate", "rate × {:g}"
    ),
    "lr": Term("Rate", "rate {:g}", "the recipe's rate"),
    "max_epochs": Term("Most epochs", "epoch cap {}"),
    "batch_size": Term("Batch size", "batches of {}"),
    "backgrounds": Term("Backgrounds", "backgrounds: {:g}", "no backgrounds", "n = {}"),
    "blend": Term("Blend", "{} blend", "alpha blend"),
    "embed": Term("Embedding", "embedded", "not embedded"),
    "pos_encoding": Term("Positions", "position encoding", "no position encoding", "positions"),
    "layer_norm": Term("LayerNorm", "LayerNorm", "no LayerNorm"),
    "residual": Term("Residual", "residual", "no residual"),
    "first_width": Term("Width", "width {:g}", "width 6"),
    "heads": Term("Heads", "{:g} heads", "one head"),
    "depth": Term("Depth", "depth {:g}", "LeNet's two layers"),
    "pooling": Term("Pooling", "no pooling", "pooling"),
    "window": Term("Window", "window {:g}", "no window"),
    "uniform": Term("Attention", "uniform", "learnt attention"),
    "readout": Term("Readout", "readout: {}", "its own pooled features", "{} readout"),
    "batch_norm": Term(
        "BatchNorm", "BatchNorm in {} mode", "BatchNorm as usual", "BatchNorm training"
    ),
    "precision": Term("Precision", "{}", "float32"),
}


def term(setting: str) -> Term:
    """A setting without a term shows its own name."""
    name = setting.replace("_", " ")
    return TERMS.get(setting) or Term(name.capitalize(), f"{name}: {{}}", short=f"{setting} {{}}")
