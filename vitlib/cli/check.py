"""`vitlib check`."""

import sys
from typing import Annotated

import typer

from vitlib.cli.options import Column, Encoding, Folds, Group, Images, Labels, Near, Skip
from vitlib.files import cache_dir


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
    """Count classes, and find unreadable files, duplicates, conflicting labels and leaks."""
    from vitlib.inputs.folder import read_folder
    from vitlib.inputs.sheet import Labelling
    from vitlib.own.check.audit import audit, require_outside

    require_outside(folder, cache_dir())
    labelling = Labelling.of(labels, group, file_column, label_column, encoding)
    found = audit(read_folder(folder, labelling), near_duplicates).without_tiny_classes()
    print(found.summary(sys.maxsize if full else 20), flush=True)
    found.require_usable(folds, skip_unreadable)
    if found.uneven:
        print("The classes are uneven. With --metric balanced, small ones count as much as large.")
    print("Ready for `vitlib compare`.")
