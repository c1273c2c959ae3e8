"""The one training loop."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from vitlib.errors import VitlibError
from vitlib.files import atomic
from vitlib.models.backbones import Head
from vitlib.models.lenet import Layers
from vitlib.models.precision import faithfully
from vitlib.progress import Progress, say
from vitlib.runs.spec import Fitting
from vitlib.seeding import seed_all
from vitlib.training.device import clock, computing, place
from vitlib.training.feed import Examples
from vitlib.training.replay import replayed
from vitlib.upgrade import unstated_precision

_CHECKPOINT_FORMAT = 1


class Diverged(RuntimeError):
    pass


def _check_outputs(finite: bool) -> None:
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


def _optimizer(model: nn.Module, recipe: Fitting, device: torch.device) -> torch.optim.Optimizer:
    groups: dict[float, list[Tensor]] = {}
    for name, parameter in model.named_parameters():
        rate = recipe.head_lr if recipe.head_lr and name.startswith("head.") else recipe.lr
        groups.setdefault(rate * recipe.lr_scale, []).append(parameter)
    decay = {} if recipe.weight_decay is None else {"weight_decay": recipe.weight_decay}
    settings = [{"params": params, "lr": rate, **decay} for rate, params in groups.items()]
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(settings, momentum=0.9)
    kind = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
    return kind(settings, fused=device.type in ("cpu", "cuda"))


class Trainer:
    """A model with its optimiser."""

    def __init__(
        self, model: nn.Module, recipe: Fitting, device: torch.device, precision: str = "float32"
    ) -> None:
        place(model, device)
        self.model, self.recipe, self.device, self.precision = model, recipe, device, precision
        self.optimizer = optimizer = _optimizer(model, recipe, device)
        self.scaler = scaler = torch.amp.GradScaler(enabled=precision == "float16")
        self._rates = [group["lr"] for group in optimizer.param_groups]

        # Were it to hold `self`, a finished run would keep its memory until the collector came.
        def step(inputs: Tensor, labels: Tensor) -> Tensor:
            with computing(device, precision):
                loss = functional.cross_entropy(model(inputs), labels)
            scaler.scale(loss).backward()
            if recipe.clip:
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(model.parameters(), recipe.clip)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            return loss.detach()

        # These take the same path through every batch, and are small.
        self._small = device.type == "cuda" and isinstance(model, Layers | Head)
        self.step = replayed(step, optimizer) if self._small and precision != "float16" else step

    def logits(self, examples: Examples) -> Tensor:
        logits = self._logits(examples)
        _check_outputs(bool(logits.isfinite().all()))
        return logits

    @torch.no_grad()
    @faithfully()
    def _logits(self, examples: Examples) -> Tensor:
        self.model.eval()
        positions = torch.arange(len(examples), device=examples.labels.device)
        with computing(self.device, self.precision):
            batches = positions.split(512 if self._small else 2 * self.recipe.batch_size)
            return torch.cat([self.model(inputs) for inputs in examples.batches(batches)]).float()

    def _score(self, examples: Examples) -> list[Tensor]:
        """The loss, the number right, and whether all outputs are finite, still on the device."""
        labels, logits = examples.labels.to(self.device), self._logits(examples)
        right = (logits.argmax(1) == labels).sum()
        return [functional.cross_entropy(logits, labels), right, logits.isfinite().all()]

    @faithfully()
    def _train(self, train: Examples, seed: int, epoch: int, progress: Progress) -> Tensor:
        """One pass. Returns the summed loss, still on the device."""
        # All randomness follows from the seed and the epoch, so a resumed run needs no saved state.
        seed = int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0])
        seed_all(seed)
        order = torch.randperm(len(train)).to(train.labels.device)  # the same on every device
        labels, size = train.labels[order].to(self.device), self.recipe.batch_size
        cuts = list(range(size, len(train) - 1, size))  # BatchNorm cannot train on one last image
        if self.recipe.cosine:
            share = (1 + math.cos(math.pi * (epoch - 1) / self.recipe.epochs)) / 2
            for group, rate in zip(self.optimizer.param_groups, self._rates, strict=True):
                group["lr"] = rate * share
        self.model.train()
        total = torch.zeros((), device=self.device)
        batches = train.batches(order.tensor_split(cuts), seed)
        for inputs, wanted in zip(batches, labels.tensor_split(cuts), strict=True):
            total.add_(self.step(inputs, wanted), alpha=len(wanted))
            progress.advance(len(wanted), f", epoch {epoch} of at most {self.recipe.epochs}")
        return total

    def fit(
        self,
        train: Examples,
        val: Examples,
        seed: int,
        checkpoint: Path | None = None,
        hardware: str = "",
        watched: Examples | None = None,
        on_epoch: Callable[[History], object] = lambda history: None,
    ) -> History:
        """Train, resuming from ``checkpoint``, and leave the model at its best epoch.

        An epoch's numbers are read from the device together, so the host seldom waits for it.
        """
        recipe, interval = self.recipe, _checkpoint_seconds()
        history, best = self._resume(checkpoint)
        done, saved = len(history.val_loss), time.monotonic()
        if len(history.test_accuracy) != done:  # a curve with a gap would mislead
            watched = None
        progress = Progress("training", recipe.epochs * len(train), done * len(train))
        for epoch in range(done + 1, recipe.epochs + 1):
            if recipe.stop_after and history.stale >= recipe.stop_after:
                break
            start = clock(self.device)
            numbers = [self._train(train, seed, epoch, progress), *self._score(val)]
            total, val_loss, right, finite = torch.stack(numbers).tolist()
            if not math.isfinite(total):
                raise Diverged(f"the training loss is {total} in epoch {epoch}")
            _check_outputs(finite)
            history.train_loss.append(total / len(train))
            history.val_loss.append(val_loss)
            history.val_accuracy.append(right / len(val))
            history.lr.append(self.optimizer.param_groups[0]["lr"])
            if watched is not None:
                paused = clock(self.device)
                _, right, finite = torch.stack(self._score(watched)).tolist()
                start += clock(self.device) - paused  # watching is no cost of training
                _check_outputs(finite)
                history.test_accuracy.append(right / len(watched))
            if history.stale == 0:
                best.clear()  # first, so that the device never holds two copies
                best.update((name, x.clone()) for name, x in self.model.state_dict().items())
            elif recipe.halve_after and history.stale % recipe.halve_after == 0:
                for group in self.optimizer.param_groups:
                    group["lr"] /= 2
            history.seconds.append(clock(self.device) - start)
            history.hardware.append(hardware)
            if checkpoint and time.monotonic() - saved >= interval:
                self._save(checkpoint, history, best)
                saved = time.monotonic()
            on_epoch(history)
        self.model.load_state_dict(best)
        return history

    def _save(self, path: Path, history: History, best: dict[str, Tensor]) -> None:
        state = {
            "format": _CHECKPOINT_FORMAT,
            "precision": self.precision,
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

    def _resume(self, path: Path | None) -> tuple[History, dict[str, Tensor]]:
        if path is None or not path.exists():
            return History(), {}
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
            if state["format"] != _CHECKPOINT_FORMAT:
                raise ValueError("another format")
        except Exception:  # a broken archive raises many kinds
            say(f"  The checkpoint {path} is unreadable, so this run starts again.")
            return History(), {}
        was = state.get("precision") or unstated_precision(state["history"]["hardware"])
        if was not in (self.precision, "float32"):
            say(f"  The checkpoint {path} was trained in {was}, so this run starts again.")
            return History(), {}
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
