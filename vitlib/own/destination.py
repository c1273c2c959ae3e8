"""Where a comparison is kept, and how its files change together."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from vitlib.errors import VitlibError
from vitlib.files import digest, locked, runs_dir, write_text
from vitlib.overwriting import csv_opening, require_replaceable
from vitlib.progress import say
from vitlib.runs.frame import load_with_failures

MODEL, REPORT, RESULTS, REVIEW = "model.safetensors", "report.html", "results.csv", "review.csv"
_SOURCE, _REVIEW_HASH = ".source", ".review"
_OPENINGS = {
    MODEL: rb'.{8}\{"__metadata__":\{"vitlib":',
    RESULTS: csv_opening("arm,model,mode,fold,n_train,n_test,"),
    REVIEW: csv_opening("file,label,predicted,label_probability\r?\n"),
    REPORT: rb"<!doctype html>.{,60}<title>Which backbone for ",
}


def _text(path: Path) -> str:
    return path.read_text("utf-8", errors="replace") if path.is_file() else ""


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def named_after(root: Path) -> Path:
    return runs_dir() / f"compare-{root.name}"


def default_folder(root: Path, data_id: str) -> Path:
    """The store named after ``root``, unless another folder of that name has it."""
    plain, source = named_after(root), digest(str(root))
    apart = plain.with_name(f"{plain.name}-{source[:6]}")
    if apart.exists():
        return apart
    holder = _text(plain / _SOURCE)
    if holder == source or not (holder or (plain / MODEL).exists()):
        return plain
    runs, reported = load_with_failures(plain), _text(plain / RESULTS)
    ours = runs[runs["data_id"] == data_id]
    if any(run_id in reported for run_id in ours["run_id"]):  # the same images, wherever they lay
        return plain
    say(f"{plain} holds the results of other images, so these go to {apart}.")
    return apart


def require_free(out: Path, reads: Iterable[Path] = ()) -> None:
    """Refuse a folder in which a comparison would overwrite anything but its own output."""
    for name, opening in _OPENINGS.items():
        require_replaceable(out / name, opening, reads)
    written = _text(out / _REVIEW_HASH)
    if written and (out / REVIEW).exists() and _hash(out / REVIEW) != written:
        raise VitlibError(
            f"{out / REVIEW} was edited, and would be overwritten. Move it first; to train on "
            "the labels that you corrected in it, then name it with --labels."
        )


def claim(out: Path, root: Path) -> None:
    """Make ``out``, and mark it as holding the results of ``root``."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise VitlibError(f"Cannot write to {out}: {error.strerror}. Change --out.") from error
    if out.resolve() == named_after(root).resolve():
        write_text(out / _SOURCE, digest(str(root)))


@contextmanager
def together(out: Path) -> Iterator[Path]:
    """A folder in which to write the model, report and tables, which then replace those in ``out``.

    The old report and tables go before any new file comes, so that even a killed process leaves
    no mixture of two comparisons.
    """
    staged = out / ".staged"
    with locked(out / ".final.lock"):
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        try:
            yield staged
            write_text(staged / _REVIEW_HASH, _hash(staged / REVIEW))
            require_free(out)
            try:
                _move(staged, out)
            except KeyboardInterrupt:
                _move(staged, out)
                raise
        finally:
            shutil.rmtree(staged)


def _move(staged: Path, out: Path) -> None:
    """Can be repeated from any point."""
    names = [
        name for name in (MODEL, _REVIEW_HASH, REVIEW, RESULTS, REPORT) if (staged / name).exists()
    ]
    for name in reversed(names[1:]):
        (out / name).unlink(missing_ok=True)
    for name in names:
        (staged / name).replace(out / name)
