import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(sys.executable).parent


def tiny_timm(folder, architecture):
    """A model folder in timm's format, with random weights."""
    import safetensors.torch
    import timm

    folder.mkdir()
    model = timm.create_model(architecture, num_classes=0)
    safetensors.torch.save_model(model, folder / "model.safetensors")
    stats = {"mean": [0.5] * 3, "std": [0.25] * 3}
    (folder / "config.json").write_text(
        json.dumps({"architecture": architecture, "pretrained_cfg": stats})
    )
    return str(folder)


def papermill_command(notebook, **parameters):
    pairs = [text for name, value in parameters.items() for text in ("-p", name, str(value))]
    return [str(BIN / "papermill"), str(ROOT / "notebooks" / f"{notebook}.ipynb"), *pairs]


def run(*command, **options):
    return subprocess.run(
        [str(part) for part in command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=900,
        **options,
    )


def start(command, log, **options):
    with Path(log).open("w") as file:
        return subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, **options
        )


def in_terminal(command):
    """The exit code and output of a command whose three streams are a terminal."""
    import pty

    ours, theirs = pty.openpty()
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    output = b""
    try:
        while piece := os.read(ours, 4096):
            output += piece
    except OSError:  # how Linux says that the other end has closed
        pass
    os.close(ours)
    return process.wait(), output.decode()


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def outcomes(store):
    """Everything about a store's runs that must not depend on how they were run."""
    from vitlib.runs.store import read_predictions

    found = {}
    for path in Path(store).glob("*/record.json"):
        record = json.loads(path.read_text())
        del record["curves"]["seconds"]
        arrays = {name: value.tolist() for name, value in read_predictions(path.parent).items()}
        found[record["run_id"]] = (record["curves"], record["result"]["test_accuracy"], arrays)
    return found


def texture(seed, side=64, tint=(0, 0, 0)):
    """A smooth random picture, unlike that of any other seed."""
    coarse = np.random.default_rng(seed).integers(0, 150, (8, 8, 3)) + np.array(tint)
    return Image.fromarray(coarse.astype(np.uint8)).resize((side, side), Image.Resampling.BICUBIC)


def write_images(root, names):
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        texture(seed).save(root / name, "PNG")
    return root


def class_folders(root, classes=("red", "blue"), count=15):
    """Classes that differ in tint."""
    for index, name in enumerate(classes):
        (root / name).mkdir(parents=True)
        for number in range(count):
            texture(100 * index + number, tint=np.roll([100, 0, 0], -index)).save(
                root / name / f"{number}.png"
            )
    return root


def fake_record(store, seed, accuracy, *, about=None, settings=None, result=None, options=None):
    """A copy of the format fixture's record, changed to order."""
    import shutil

    from vitlib.files import digest

    source = next((ROOT / "tests/formats/1/transfer").glob("*/record.json"))
    record = json.loads(source.read_text())
    record["about"] |= {"synthetic": False, "caveat": "", "size": "small"} | (about or {})
    record["settings"] |= {"seed": seed, "options": options or {}} | (settings or {})
    record["result"] |= {"test_accuracy": accuracy, "best_epoch": 1, "majority_accuracy": 0.1} | (
        result or {}
    )
    record["run_id"] = digest([record["settings"], record["about"]])
    folder = Path(store) / record["run_id"]
    folder.mkdir(parents=True)
    (folder / "record.json").write_text(json.dumps(record))
    shutil.copy(source.with_name("predictions.npz"), folder)
    if record["settings"]["split"] != "random":  # its interval would read answers that do not fit
        np.savez(folder / "predictions.npz", label=np.zeros(1, int))
    return folder


def notebook_space(notebook, until="experiment.run()", **parameters):
    """A notebook's names after its code has run, in this process, up to the line with ``until``."""
    space = {"In": []}
    for cell in json.loads((ROOT / "notebooks" / f"{notebook}.ipynb").read_bytes())["cells"]:
        if cell["cell_type"] == "code":
            lines = "".join(cell["source"]).splitlines()
            stop = next((i for i, line in enumerate(lines) if until and until in line), None)
            sources = ["\n".join(lines[:stop])]
            if "parameters" in cell["metadata"].get("tags", []):  # as papermill injects them
                sources.append(
                    "# Parameters\n" + "".join(f"{k} = {v!r}\n" for k, v in parameters.items())
                )
            for source in sources:
                space["In"].append(source)
                exec(source, space)
            if stop is not None:
                break
    return space


def experiment_of(notebook, **parameters):
    return notebook_space(notebook, **parameters)["experiment"]


def chapter_of(notebook):
    """As the book has it, once it has judged its claims."""
    from unittest.mock import patch

    from vitlib import Chapter

    class Judged(Exception):
        pass

    def stop(*arguments, **options):
        raise Judged(Chapter(*arguments, **options))

    with patch("vitlib.Chapter", stop):
        try:
            notebook_space(notebook, None, train=False)
        except Judged as judged:
            return judged.args[0]
