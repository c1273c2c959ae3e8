"""The `vitlib` command. Each command imports what it needs, so that `--help` is instant."""

import io
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from vitlib.errors import VitlibError, check_choice, listing
from vitlib.files import cache_dir, data_dir, store_root, write_text

app = typer.Typer(
    help="When does attention beat convolution? Fetch data, look at runs, or ask your own images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Images = Annotated[Path, typer.Argument(help="One folder per class, or any folder with --labels.")]
Store = Annotated[Path | None, typer.Argument(help="A run store; by default VITLIB_RUNS.")]
Labels = Annotated[Path | None, typer.Option(help="A CSV, TSV or xlsx sheet of files and labels.")]
Group = Annotated[str | None, typer.Option(help="A column, such as patient, never to be divided.")]
Column = Annotated[str | None, typer.Option(help="Its header, if it cannot be told by itself.")]
Encoding = Annotated[str | None, typer.Option(help="The sheet's encoding, such as cp1250.")]
Folds = Annotated[int, typer.Option(min=2, help="Folds of cross-validation.")]
Skip = Annotated[bool, typer.Option("--skip-unreadable", help="Go on without unreadable images.")]
Near = Annotated[bool, typer.Option(help="Keep near duplicates on one side of every split.")]


@app.command()
def fetch(
    name: Annotated[str, typer.Argument(help="kitti, cifar10, smallnorb or mnist.")],
    mirror: Annotated[str | None, typer.Option(help="Another address with the same files.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Download even if a copy is there.")
    ] = False,
) -> None:
    """Download a data set into VITLIB_DATA, and verify it."""
    from dataclasses import replace

    from vitlib.data import fetch as remote
    from vitlib.data.catalog import intact_copy, load_dataset

    check_choice("data set", name, remote.SOURCES)
    if mirror and not mirror.startswith(("http://", "https://")):
        raise VitlibError(f"--mirror must begin with http:// or https://, not {mirror!r}.")
    source = replace(remote.SOURCES[name], url=mirror or remote.SOURCES[name].url)
    print(remote.describe(source), flush=True)
    if not force and intact_copy(name):
        print(f"An intact copy is already under {data_dir()}; --force downloads it anyway.")
        return
    remote.fetch(source, data_dir() / name)
    print(f"{len(load_dataset(name, data='real')):,} images are ready in {data_dir() / name}")


@app.command()
def runs(
    folder: Store = None,
    where: Annotated[
        list[str] | None, typer.Option(help="COLUMN=VALUE, such as mode=frozen; repeatable.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(help="Export one row per run; - for stdout.")] = None,
) -> None:
    """List the stored runs by condition, or export them."""
    from vitlib.report import listing as store
    from vitlib.report.export import to_csv

    found = store.filtered(folder, where or [])
    if csv:
        _write_csv(csv, to_csv(store.exported(found)))
    else:
        print(store.overview(found))


def _write_csv(path: Path, text: str) -> None:
    if str(path) == "-":
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    else:
        write_text(path, text, "utf-8-sig")  # Excel needs the mark to read UTF-8
        print(f"Wrote {path}", file=sys.stderr)


@app.command()
def browse(
    folder: Store = None,
    port: int = 8866,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
) -> None:
    """Serve the run browser, to this computer only."""
    from vitlib.report.serve import serve

    serve(store_root(folder) if folder else None, port, browser)


@app.command()
def check(
    folder: Images,
    labels: Labels = None,
    group: Group = None,
    file_column: Column = None,
    label_column: Column = None,
    encoding: Encoding = None,
    folds: Folds = 5,
    skip_unreadable: Skip = False,
    near_duplicates: Near = True,
    full: Annotated[bool, typer.Option("--full", help="Do not shorten long lists.")] = False,
) -> None:
    """Count classes, and find unreadable files, duplicates and conflicting labels."""
    from vitlib.data.audit import audit, require_outside
    from vitlib.data.catalog import label_sheet
    from vitlib.data.folder import read_folder

    require_outside(folder, cache_dir())
    sheet = label_sheet(labels, group, file_column, label_column, encoding)
    found = audit(read_folder(folder, sheet), near_duplicates)
    print(found.summary(sys.maxsize if full else 20), flush=True)
    found.require_usable(folds, skip_unreadable)
    print("Ready for `vitlib compare`.")


@app.command()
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
    from vitlib.studies import own_images

    own_images.compare(models=options.pop("model", ()), **options)


@app.command()
def predict(
    folder: Annotated[Path, typer.Argument(help="The --out folder of `vitlib compare`.")],
    images: Annotated[list[Path], typer.Argument(help="Image files, or folders of them.")],
    out: Annotated[Path, typer.Option(help="The CSV file; - for stdout.")] = Path("-"),
    skip_unreadable: Skip = False,
) -> None:
    """Write each image's class and its probability, as CSV."""
    from vitlib.data.audit import unreadable_among
    from vitlib.data.scan import scan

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

    _write_csv(out, to_csv(load_model(folder).predict(paths)))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every terminal can show every class name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except BrokenPipeError:  # `vitlib runs | head`
        with suppress(OSError):
            os.close(sys.stdout.fileno())
    except (VitlibError, OSError) as error:
        sys.exit(f"Error: {error}")
