"""The commands that make and use a classifier."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from vitlib.cli.options import Column, Encoding, Folds, Group, Images, Labels, Near, Skip
from vitlib.cli.output import csv_writer
from vitlib.errors import VitlibError, listing

Saved = Annotated[Path, typer.Argument(help="The --out folder of `compare`, or a run's folder.")]


def compare(
    folder: Images,
    labels: Labels = None,
    out: Annotated[Path | None, typer.Option(help="For the runs, report and model.")] = None,
    group: Group = None,
    test: Annotated[
        Path | None, typer.Option(help="A folder of images on which to score the saved model.")
    ] = None,
    test_labels: Annotated[
        list[str] | None,
        typer.Option(help="Their label sheet (repeatable), folder, or name:REGEX."),
    ] = None,
    metric: Annotated[
        str, typer.Option(help="accuracy, or balanced: every class counts the same.")
    ] = "accuracy",
    keep: Annotated[
        str | None, typer.Option(help="Save this model, not the best: vit, cnn, a mode or a name.")
    ] = None,
    vit: Annotated[str | None, typer.Option(help="In place of facebook/dinov2-small.")] = None,
    cnn: Annotated[str | None, typer.Option(help="In place of resnet18.a1_in1k.")] = None,
    model: Annotated[
        list[str] | None, typer.Option(help="A further timm or transformers backbone; repeatable.")
    ] = None,
    arms: Annotated[str, typer.Option(help="Any of frozen,top,regular,scratch.")] = "frozen",
    image_size: int = 224,
    recipe: Annotated[str, typer.Option(help="tuned or thesis.")] = "tuned",
    epochs: Annotated[int, typer.Option(help="At most, for arms that train the backbone.")] = 30,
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
    folder: Saved,
    images: Annotated[list[Path], typer.Argument(help="Image files, or folders of them.")],
    out: Annotated[Path, typer.Option(help="The CSV file; - for stdout.")] = Path("-"),
    min_probability: Annotated[
        float, typer.Option(min=0, max=1, help="Below it, leave the class empty.")
    ] = 0,
    skip_unreadable: Skip = False,
) -> None:
    """Write each image's class, its probability, and whether it is unfamiliar, as CSV."""
    write = csv_writer(out, "file,class,probability(,unfamiliar)?\r\n", images)
    paths = _readable(images, skip_unreadable)
    from vitlib.report.export import to_csv
    from vitlib.saved.files import load_model

    write(to_csv(load_model(folder).predict(paths, min_probability)))


def _readable(images: list[Path], skip_unreadable: bool) -> list[Path]:
    from vitlib.inputs.masks import find_masks
    from vitlib.inputs.scan import scan, some_paths
    from vitlib.own.check.audit import refusal_of, unreadable_among

    paths = []
    for path in images:
        if path.is_dir():
            found = scan(path)
            masks = find_masks(path, found.images)
            paths += [each for each in (*found.images, *found.broken) if each not in masks]
            left_out = (
                f"Left out, as they are masks of other images: {some_paths(path, sorted(masks))}."
            )
            for line in found.ignored(path) + [left_out] * bool(masks):
                print(line, file=sys.stderr)
        else:
            paths.append(path)
    if errors := unreadable_among(paths):
        if not skip_unreadable:
            raise VitlibError(refusal_of(errors.values()))
        print(f"Skipped:{listing(errors.values(), len(errors))}", file=sys.stderr)
    if not (paths := [path for path in paths if path not in errors]):
        raise VitlibError("There are no images to classify. Check the paths.")
    return paths


def export(
    folder: Saved, onnx: Annotated[Path, typer.Option(help="The ONNX file to write.")]
) -> None:
    """Write the saved model as one ONNX file, from uint8 images to probabilities."""
    from vitlib.saved.export import export_onnx

    print(export_onnx(folder, onnx))


COMMANDS = (compare, predict, export)
