"""Eight small data sets from different domains, each a folder of a public repository."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from vitlib.data.binary import damaged
from vitlib.data.dataset import Dataset, FileImages
from vitlib.data.samples import Random, crop
from vitlib.data.source import Snapshot, Source

Listing = Callable[[Path, str], Iterator[tuple[Path, str]]]  # a task's files, with their classes
STYLES = ("photo", "art_painting", "cartoon", "sketch")


def _in_folders(pattern: str) -> Listing:
    return lambda home, task: ((p, p.parent.name) for p in home.glob(pattern.format(task=task)))


def _in_names(home: Path, _: str) -> Iterator[tuple[Path, str]]:
    return ((path, path.stem.rpartition("_")[0]) for path in home.glob("*_*.jpg"))


def _in_sheet(home: Path, _: str) -> Iterator[tuple[Path, str]]:
    for file, grade, _type in map(str.split, (home / "labels.csv").read_text().splitlines()):
        yield home / file, f"{float(grade):.2f}"


def _read(name: str, listing: Listing, caveat: str, home: Path, task: str) -> Dataset:
    try:
        paths, names = zip(*sorted(listing(home, task), key=lambda x: x[0].parts), strict=True)
    except (OSError, ValueError) as error:
        raise damaged(home, "its images or labels are missing", name) from error
    classes, labels = np.unique(names, return_inverse=True)
    is_test = np.array([path.relative_to(home).parts[0] == "test" for path in paths])
    return Dataset(
        name,
        FileImages(home, paths),
        np.arange(len(paths)),
        labels.astype(np.int64),
        classes.tolist(),
        task=task,
        caveat=caveat,
        columns={"test": is_test} if is_test.any() else {},
    )


def _tints(layout: str, parts: tuple[str, ...], home: Path, rng: Random) -> None:
    """Three classes of tinted crops, laid out as the real files are."""
    lines = []
    for part in parts:
        for number in range(120):
            path = home / layout.format(part=part, label=number % 3, number=number)
            path.parent.mkdir(parents=True, exist_ok=True)
            bands = list(crop(rng, 48).split())
            bands[number % 3] = bands[number % 3].point(lambda value: 128 + value // 2)
            Image.merge("RGB", bands).save(path)
            lines.append(f"{path.relative_to(home).as_posix()} {number % 3} drawn\n")
    (home / "labels.csv").write_text("".join(lines))


def _source(
    name: str,
    title: str,
    images: int,
    listing: Listing,
    layout: str,
    snapshot: Snapshot,
    parts: tuple[str, ...] = ("",),
    tasks: tuple[str, ...] = ("category",),
    caveat: str = "",
    images_by_task: Mapping[str, int] | None = None,
) -> Source:
    """``layout`` names a stand-in's file, in each of ``parts``."""
    return Source(
        name=name,
        title=title,
        tasks=tasks,
        images=images,
        locate=lambda root: root / name if (root / name).is_dir() else None,
        read=partial(_read, name, listing, caveat),
        draw_standin=partial(_tints, layout, parts),
        download=snapshot,
        images_by_task=images_by_task or {},
    )


SOURCES = [
    _source(
        "aerial",
        "Aerial scenes",
        2800,
        _in_folders("*/*.jpg"),
        "{label}/{number}.jpg",
        Snapshot(
            "palewithout/RSSCN7",
            "6d77849df87d242b323184ab096e44dd63730c7e",
            "",
            "2c77d79c257828bbc8a2452a8a7f0318b157b9e9567424836e1d8a460435e695",
            "RSSCN7, by Zou, Ni, Zhang and Wang. It states no licence.",
        ),
    ),
    _source(
        "solar",
        "Solar cells",
        2624,
        _in_sheet,
        "images/{number}.png",
        Snapshot(
            "zae-bayern/elpv-dataset",
            "411fd729dad19511883306aa85e52f1962cba581",
            "src/elpv_dataset/data",
            "b0acab6ceb31b0733acf4df796bc5927b1a48c70771e493cbdfe9bced972bf94",
            "ELPV, by Buerhop-Lutz, Deitsch and others. Licence: CC BY-NC-SA 4.0.",
        ),
    ),
    _source(
        "brain",
        "Brain scans",
        3264,
        _in_folders("T*/*/*.jpg"),  # its own test set holds copies of training scans
        "Training/{label}/{number}.jpg",
        Snapshot(
            "SartajBhuvaji/Brain-Tumor-Classification-DataSet",
            "3ea9f4eae54c67e5bddbf6f7a73582967a5f5f79",
            "",
            "fad912d3d6f500e8fcb53407401b4495e07614e5d9c89ed3671e092c11f8204b",
            "Brain Tumor Classification, by Bhuvaji and others. It states no licence.",
        ),
    ),
    _source(
        "pacs",
        "PACS",
        1670,
        _in_folders("{task}/*/*.*g"),
        "{part}/{label}/{number}.jpg",
        Snapshot(
            "MachineLearning2020/Homework3-PACS",
            "d586a6cf3db84896fb6cc465c7bf51bdaf6d65d8",
            "PACS",
            "f4723462736bb29c998d9164d9c50e408342c4ee6a87078ad1188b477830b249",
            "PACS, by Li, Yang, Song and Hospedales, in a third party's copy without a licence.",
        ),
        parts=STYLES,
        tasks=STYLES,
        images_by_task={"art_painting": 2048, "cartoon": 2344, "sketch": 3929},
    ),
    _source(
        "groceries",
        "Groceries",
        5125,
        _in_folders("t*/**/*.jpg"),  # train and test
        "{part}/{label}/{number}.jpg",
        Snapshot(
            "marcusklasson/GroceryStoreDataset",
            "fc80ba90f803d79d0383df52c5a4ac5de99ff6fc",
            "dataset",
            "402361aa5bf972d48c721f1e2349e54a66fcd8f03be50469321a0148967804e8",
            "The Grocery Store Dataset, by Klasson, Zhang and Kjellström. Licence: MIT.",
        ),
        parts=("train", "test"),
    ),
    _source(
        "textures",
        "Textures",
        1200,
        _in_folders("*/*.jpg"),
        "{label}/{number}.jpg",
        Snapshot(
            "pan8915/DeepTexture",
            "522f46f683af11e93673bff29f81df14f49edfb2",
            "images",
            "6b18a5d83e28ea267812d7b45e0700290eb364c59e1155abb7c9bfca8432901e",
            "DTD, by Cimpoi and others, in a third party's copy without a licence.",
        ),
        caveat="10 of DTD's 47 textures",
    ),
    _source(
        "steel",
        "Steel defects",
        1770,
        _in_names,
        "{label}_{number}.jpg",
        Snapshot(
            "siddhartamukherjee/NEU-DET-Steel-Surface-Defect-Detection",
            "351bee21b56bbf97a1e1d18262bceb202eb7ef41",
            "IMAGES",
            "c5108d2df8002472a912e9f1d1f36116461393d540924566baa76a8158ba2857",
            "NEU's surface defects, by Song and Yan, in a third party's copy without a licence.",
        ),
    ),
    _source(
        "flowers",
        "Flowers",
        4317,
        _in_folders("*/*.jpg"),
        "{label}/{number}.jpg",
        Snapshot(
            "martinwestin/flower_classification",
            "c169e7e4038bc0e0e2fe80090b6dc8919539816f",
            "flowers",
            "9371bc1d42c123127edbec1a8702b6f153b120006bc3d037c947192eee531180",
            "Photographs of flowers, in a third party's copy without a licence.",
        ),
        caveat="flowers reduced to 128 px",
    ),
]
