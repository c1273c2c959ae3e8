"""The commands that make and use a classifier."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from vitlib.cli.options import Column, Encoding, Folds, Group, Images, Labels, Near, Skip
from vitlib.cli.output import write_csv
from vitlib.errors import VitlibError, listing


def compare(
    folder: Images,
    labels: Labels = None,
    out: Annotated[Path | None, typer.Option(help="For the runs, report and model.")] = None,
    group: Group = None,
    vit: Annotated[str | None, typer.Option(help="In place of facebook/dinov2-small.")] = None,
    cnn: Annotated[str | None, typer.Option(help="In place of resnet18.a1_in1k.")] = None,
    model: Annotated[
        list[str] | None, typer.Option(help="A further timm or transformers backbone; repeatable.")
    ] = None,
    arms: Annotated[str, typer.Option(help="Any of frozen,regular,scratch.")] = "frozen",
    image_size: int = 224,
    recipe: Annotated[str, typer.Option(help="tuned or thesis.")] = "tuned",
    epochs: Annotated[int, typer.Option(help="At most.")] = 30,
    folds: Folds = 5,
    learning_curve: Annotated[
        bool, typer.Option("--learning-curve", help="Also train on ⅛, ¼ and ½ of the images.")
    ] = False,
    skip_unreadable: Skip = False,
    near_duplicates: Near = True,
    file_column: Column = None,
    label_column: Column = None,
    encoding: Encoding = None,
    device: str = "auto",
) -> None:
    """Compare a ViT and a CNN on your images; write a report, and keep the best model."""
    options = {name: value for name, value in locals().items() if value is not None}
    from vitlib.own import comparison

    comparison.compare(models=options.pop("model", ()), **options)


def predict(
    folder: Annotated[Path, typer.Argument(help="The --out folder of `vitlib compare`.")],
    images: Annotated[list[Path], typer.Argument(help="Image files, or folders of them.")],
    out: Annotated[Path, typer.Option(help="The CSV file; - for stdout.")] = Path("-"),
    skip_unreadable: Skip = False,
) -> None:
    """Write each image's class and its probability, as CSV."""
    from vitlib.own.audit import unreadable_among
    from vitlib.own.scan import scan

    paths = [p for path in images for p in (scan(path).images if path.is_dir() else [path])]
    if errors := unreadable_among(paths):
        if not skip_unreadable:
            remedy = "Replace them, or pass --skip-unreadable."
            raise VitlibError(
                f"{len(errors)} images are unreadable:{listing(errors.values())}\n{remedy}"
            )
        print(f"Skipped:{listing(errors.values(), len(errors))}", file=sys.stderr)
    if not (paths := [path for path in paths if path not in errors]):
        raise VitlibError("There are no images to classify. Check the paths.")
    if out.is_dir() or (out.exists() and out.resolve() in {path.resolve() for path in paths}):
        raise VitlibError(f"--out {out} is a folder, or one of the images. Name a CSV file.")
    from vitlib.models.saved import load_model
    from vitlib.report.export import to_csv

    write_csv(out, to_csv(load_model(folder).predict(paths)))


COMMANDS = (compare, predict)
