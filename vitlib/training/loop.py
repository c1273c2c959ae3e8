"""The one training loop, on examples that are ready for the model. `fitting.fit` is its door."""

import math
import os
import re
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from vitlib.errors import VitlibError
from vitlib.files import atomic
from vitlib.models.classifier import Head
from vitlib.models.lenet import Layers
from vitlib.models.placement import place
from vitlib.models.precision import full_float32
from vitlib.progress import Progress, say
from vitlib.seeding import seed_all
from vitlib.training.device import autocasting, clock, hardware
from vitlib.training.feed import Examples, Loaded
from vitlib.training.recipe import PLATEAU, Recipe
from vitlib.training.replay import is_static, replayed

_CHECKPOINT_FORMAT = 2
Feed = Examples | Loaded


class Diverged(RuntimeError):
    pass


def check_outputs(finite: bool) -> None:
    if not finite:
        raise Diverged("the model's outputs are no longer finite")


def _checkpoint_seconds() -> int:
    """An epoch is saved if it ends at least this long after the last save, or after the start."""
    text = os.environ.get("VITLIB_CHECKPOINT_SECONDS", "").strip() or "30"
    if not text.isdecimal():
        raise VitlibError(
            f"VITLIB_CHECKPOINT_SECONDS must be a whole number, not {text!r}. 0 saves every epoch."
        )
    return int(text)


@dataclass
class History:
    train_loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    val_accuracy: list[float] = field(default_factory=list)
    lr: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    hardware: list[str] = field(default_factory=list)
    test_accuracy: list[float] = field(default_factory=list)  # only watched; it decides nothing

    @property
    def best_epoch(self) -> int:
        """Counted from 1: the first with the lowest validation loss."""
        return int(np.argmin(self.val_loss)) + 1 if self.val_loss else 0

    @property
    def stale(self) -> int:
        return len(self.val_loss) - self.best_epoch


def _optimizer(model: nn.Module, recipe: Recipe, device: torch.device) -> torch.optim.Optimizer:
    groups: dict[float, list[Tensor]] = {}
    for name, parameter in model.named_parameters():
        in_head = re.match(r"(0\.)?head\.", name)  # a user's module is the 0 of `AsBuilt`
        groups.setdefault((in_head and recipe.head_lr) or recipe.lr, []).append(parameter)
    decay = {} if recipe.weight_decay is None else {"weight_decay": recipe.weight_decay}
    settings = [{"params": params, "lr": rate, **decay} for rate, params in groups.items()]
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(settings, momentum=0.9)
    kind = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
    return kind(settings, fused=device.type in ("cpu", "cuda"))


@torch.no_grad()
@full_float32()
def evaluate(
    model: nn.Module, examples: Feed, device: torch.device, precision: str, batch_size: int
) -> tuple[Tensor, Tensor]:
    """N×classes logits and N labels, on the device. ``batch_size`` is that of training."""
    model.eval()
    size = 512 if device.type == "cuda" and isinstance(model, Layers | Head) else 2 * batch_size
    order, cuts = torch.arange(len(examples)), list(range(size, len(examples), size))
    with autocasting(device, precision):
        pairs = [(model(x), labels) for x, labels in examples.labelled(order, cuts, device, 0)]
    logits, labels = map(torch.cat, zip(*pairs, strict=True))
    return logits.float(), labels


class Trainer:
    """A model with its optimiser."""

    def __init__(
        self, model: nn.Module, recipe: Recipe, device: torch.device, precision: str = "float32"
    ) -> None:
        place(model, device)
        self.model, self.recipe, self.device, self.precision = model, recipe, device, precision
        self.optimizer = optimizer = _optimizer(model, recipe, device)
        self.scaler = scaler = torch.amp.GradScaler(enabled=precision == "float16")
        self._rates = [group["lr"] for group in optimizer.param_groups]

        # Were it to hold `self`, a finished run would keep its memory until the collector came.
        def step(inputs: Tensor, labels: Tensor) -> Tensor:
            with autocasting(device, precision):
                loss = functional.cross_entropy(model(inputs), labels)
            scaler.scale(loss).backward()
            if recipe.clip:
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(model.parameters(), recipe.clip)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            return loss.detach()

        replays = device.type == "cuda" and is_static(model) and precision != "float16"
        self.step = replayed(step, optimizer) if replays else step

    def _score(self, examples: Feed) -> list[Tensor]:
        """The loss, the number right, and whether all outputs are finite, still on the device."""
        how = self.device, self.precision, self.recipe.batch_size
        logits, labels = evaluate(self.model, examples, *how)
        right = (logits.argmax(1) == labels).sum()
        return [functional.cross_entropy(logits, labels), right, logits.isfinite().all()]

    @full_float32()
    def _train(self, train: Feed, seed: int, epoch: int, epochs: int, progress: Progress) -> Tensor:
        """One pass. Returns the summed loss, still on the device."""
        # All randomness follows from the seed and the epoch, so a resumed run needs no saved state.
        seed = int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0])
        seed_all(seed)
        order, size = torch.randperm(len(train)), self.recipe.batch_size  # on any device the same
        cuts = list(range(size, len(train) - 1, size))  # BatchNorm cannot train on one last image
        if self.recipe.schedule == "cosine":
            share = (1 + math.cos(math.pi * (epoch - 1) / epochs)) / 2
            for group, rate in zip(self.optimizer.param_groups, self._rates, strict=True):
                group["lr"] = rate * share
        self.model.train()
        total = torch.zeros((), device=self.device)
        for inputs, labels in train.labelled(order, cuts, self.device, seed):
            total.add_(self.step(inputs, labels), alpha=len(labels))
            progress.advance(len(labels), f", epoch {epoch} of at most {epochs}")
        return total

    def fit(
        self,
        train: Feed,
        val: Feed,
        epochs: int,
        seed: int = 0,
        checkpoint: Path | None = None,
        watched: Feed | None = None,
        on_epoch: Callable[[dict[str, float]], object] | None = None,
    ) -> History:
        """Train, resuming from ``checkpoint``, and leave the model at its best epoch.

        An epoch's numbers are read from the device together, so the host seldom waits for it.
        """
        recipe, interval = self.recipe, _checkpoint_seconds()
        # What a checkpoint must share with this call. A transform cannot be compared.
        asked = repr([replace(recipe, augment=None, version=""), seed, len(train), len(val)])
        history, best = self._resume(checkpoint, asked)
        done, saved = len(history.val_loss), time.monotonic()
        if len(history.test_accuracy) != done:  # a curve with a gap would mislead
            watched = None
        progress = Progress("training", epochs * len(train), done * len(train))
        for epoch in range(done + 1, epochs + 1):
            if recipe.patience and history.stale >= recipe.patience:
                break
            start = clock(self.device)
            numbers = [self._train(train, seed, epoch, epochs, progress), *self._score(val)]
            total, val_loss, right, finite = torch.stack(numbers).tolist()
            if not math.isfinite(total):
                raise Diverged(f"the training loss is {total} in epoch {epoch}")
            check_outputs(finite)
            history.train_loss.append(total / len(train))
            history.val_loss.append(val_loss)
            history.val_accuracy.append(right / len(val))
            history.lr.append(self.optimizer.param_groups[0]["lr"])
            if watched is not None:
                paused = clock(self.device)
                _, right, finite = torch.stack(self._score(watched)).tolist()
                start += clock(self.device) - paused  # watching is no cost of training
                check_outputs(finite)
                history.test_accuracy.append(right / len(watched))
            if history.stale == 0:
                best.clear()  # first, so that the device never holds two copies
                best.update((name, x.clone()) for name, x in self.model.state_dict().items())
            elif recipe.schedule == "plateau" and history.stale % PLATEAU == 0:
                for group in self.optimizer.param_groups:
                    group["lr"] /= 2
            history.seconds.append(clock(self.device) - start)
            history.hardware.append(hardware(self.device))
            if checkpoint and time.monotonic() - saved >= interval:
                self._save(checkpoint, asked, history, best)
                saved = time.monotonic()
            if on_epoch:
                names = ("train_loss", "val_loss", "val_accuracy", "lr")
                on_epoch({"epoch": epoch} | {name: getattr(history, name)[-1] for name in names})
        self.model.load_state_dict(best)
        return history

    def _save(self, path: Path, asked: str, history: History, best: dict[str, Tensor]) -> None:
        state = {
            "format": _CHECKPOINT_FORMAT,
            "precision": self.precision,
            "asked": asked,
            "history": asdict(history),
            "best": best,
            "model": self.model.state_dict() if history.stale else best,
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
        }
        with atomic(path) as file:
            try:
                torch.save(state, file)
            except RuntimeError as error:  # torch's writer hides a full disk behind its own error
                cause = error.__context__
                raise cause if isinstance(cause, OSError | KeyboardInterrupt) else error from None

    def _resume(self, path: Path | None, asked: str) -> tuple[History, dict[str, Tensor]]:
        if path is None or not path.exists():
            return History(), {}
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
            if (state["format"], state["precision"]) != (_CHECKPOINT_FORMAT, self.precision):
                raise ValueError("another format or precision")
        except Exception:  # a broken archive raises many kinds
            say(f"  The checkpoint {path} cannot be used, so this run starts again.")
            return History(), {}
        if state["asked"] != asked:
            raise VitlibError(
                f"The checkpoint {path} is of another recipe, seed or number of examples. Remove "
                "it, or name another file."
            )
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        history = History(**state["history"])
        say(f"  resuming after epoch {len(history.val_loss)}")
        return history, state["best"]


def epochs_done(checkpoint: Path) -> int:
    try:
        state = torch.load(checkpoint, map_location="cpu", weights_only=True, mmap=True)
        return len(state["history"]["val_loss"])
    except Exception:  # absent or unreadable: the run starts again
        return 0
