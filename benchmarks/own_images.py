"""`vitlib check` at two sizes, and `vitlib compare` against one forward pass. Needs CIFAR-10."""

from pathlib import Path

import timm
import torch
import transformers
from common import cold, peak_gb, timed

from vitlib import compare, load_dataset
from vitlib.data.dataset import Dataset
from vitlib.data.splits import balanced_subset
from vitlib.own.audit import audit
from vitlib.own.comparison import CNN, VIT
from vitlib.own.folder import read_folder


def write_folder(cifar: Dataset, root: Path, count: int, side: int) -> Path:
    for name in cifar.classes:
        (root / name).mkdir(parents=True)
    for index in balanced_subset(cifar.labels, count):
        path = root / cifar.classes[cifar.labels[index]] / f"{index}.jpg"
        cifar.picture(index).resize((side, side)).save(path)
    return root


def check(cifar: Dataset, count: int) -> float:
    with cold() as scratch:
        root = write_folder(cifar, scratch / "images", count, 64)
        seconds = timed(lambda: audit(read_folder(root)))
    print(f"check, {count:,} images of 64 px: {seconds:.1f} s, peak {peak_gb():.1f} GB", flush=True)
    return seconds


@torch.no_grad()
def forward(models: list[torch.nn.Module]) -> None:
    for model in models:
        for _ in range(40):
            model(torch.randn(25, 3, 224, 224))


def main() -> None:
    cifar = load_dataset("cifar10", data="real")
    small, large = check(cifar, 5_000), check(cifar, 50_000)
    print(f"  ten times the images take {large / small:.1f}× as long")
    models = [
        timm.create_model(CNN, pretrained=True).eval(),
        transformers.AutoModel.from_pretrained(VIT),
    ]
    bare = timed(lambda: forward(models))
    with cold() as scratch:
        root = write_folder(cifar, scratch / "images", 1000, 320)
        whole = timed(lambda: compare(root, device="cpu"))
    print(
        f"compare, 1,000 images: {whole:.0f} s, {whole / bare:.2f}× a forward pass ({bare:.0f} s)"
    )


if __name__ == "__main__":
    main()
