"""Choose devices, and get the most from each."""

import platform
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch

from vitlib.errors import VitlibError
from vitlib.models.cpu import products
from vitlib.progress import say
from vitlib.seeding import keeping_rng_states


def choose_devices(wanted: str) -> list[str]:
    """``auto`` and ``cuda`` mean every GPU; a comma-separated list names one device per worker."""
    names = [name.strip() for name in wanted.split(",")]
    if set(names) == {"cpu"}:
        return names
    faults = {f"cuda:{index}": _fault(index) for index in range(torch.cuda.device_count())}
    gpus = [name for name, fault in faults.items() if not fault]
    present = ["cpu", *gpus, *(["mps"] if torch.backends.mps.is_available() else [])]
    if wanted in ("auto", "cuda"):
        names = gpus or list(faults)
        if wanted == "auto" and not torch.cuda.is_available():
            names = present[-1:]
    for fault in (faults.get(name) for name in names):
        if fault:
            raise VitlibError(f"{fault} Or choose the device cpu.")
    if not names or not set(names) <= set(present):
        remedy = _CPU_BUILD if "cuda" in wanted and not torch.backends.cuda.is_built() else ""
        raise VitlibError(
            f"No device {wanted!r} here. Choose from: auto, {', '.join(present)}.{remedy}"
        )
    for fault in filter(None, faults.values()):
        _say_once(fault)
    if wanted == "auto" and not torch.backends.cuda.is_built() and shutil.which("nvidia-smi"):
        _say_once(f"An NVIDIA driver is installed, but the runs use the CPU.{_CPU_BUILD}")
    return names


def one_device(wanted: str | torch.device) -> torch.device:
    """The first that ``choose_devices`` gives. A ``torch.device`` is taken as it is."""
    return wanted if isinstance(wanted, torch.device) else torch.device(choose_devices(wanted)[0])


_say_once = cache(say)
_CPU_BUILD = (
    " This PyTorch was built without CUDA. With pip, install the build that pytorch.org/get-started"
    " names. With conda, create the environment again with CONDA_OVERRIDE_CUDA set, as "
    "docs/cluster.md shows."
)


def _fault(index: int) -> str:
    """Why a GPU that the driver lists cannot be used, and the remedy; nothing if it can."""
    if not torch.cuda.is_available():
        return (
            f"A GPU is present, but CUDA {torch.version.cuda} does not start. Update the NVIDIA "
            "driver, or install a PyTorch built for the CUDA version that `nvidia-smi` shows."
        )
    major, minor = torch.cuda.get_device_capability(index)
    card = 10 * major + minor
    listed = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    built = [(kind, int(code)) for kind, code in listed]  # none on ROCm
    # A binary runs on later cards of its own generation, and PTX on every later card.
    if not built or any(n <= card and (kind == "compute" or n // 10 == major) for kind, n in built):
        return ""
    old = all(card < code for _, code in built)
    remedy = "PyTorch 2.14 or earlier, built for CUDA 12.6" if old else "a newer PyTorch"
    return (
        f"PyTorch {torch.__version__} has no code for the {torch.cuda.get_device_name(index)} "
        f"(compute capability {major}.{minor}). Install {remedy}, with its torchvision: see "
        "pytorch.org/get-started."
    )


def mixed_precision(wanted: str) -> str:
    """What fine-tuning computes in on these devices, by default. Only a GPU gains by 16 bits."""
    devices = [torch.device(name) for name in choose_devices(wanted)]
    if any(device.type != "cuda" for device in devices):
        return "float32"
    oldest = min(torch.cuda.get_device_capability(device)[0] for device in devices)
    return "bfloat16" if oldest >= 8 else "float16"


@contextmanager
def autocasting(device: torch.device, precision: str) -> Iterator[None]:
    """Goes around a forward pass. It also overrides any autocast of the caller's."""
    half = None if precision == "float32" else getattr(torch, precision)
    kind = device.type if torch.amp.is_autocast_available(device.type) else "cpu"
    with products(device, half), torch.autocast(kind, half, enabled=half is not None):
        yield


@contextmanager
def keeping_all_rng_states() -> Iterator[None]:
    """Training seeds the global generators. Put back the CPU's, and the GPUs' if CUDA has started.

    Reading any other's would start its device, so those are seeded from the CPU's.
    """
    state = torch.get_rng_state()
    gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    try:
        with keeping_rng_states():
            yield
    finally:
        torch.set_rng_state(state)
        torch.manual_seed(int(torch.randint(2**62, ())))  # this reseeds every device,
        torch.set_rng_state(state)  # so the CPU's state is put back once more
        torch.cuda.set_rng_state_all(gpus)


def pinned(batch: torch.Tensor) -> torch.Tensor:
    """In memory from which a GPU that is in use can copy by itself. It is moved only if need be."""
    return batch.contiguous().pin_memory() if torch.cuda.is_initialized() else batch


def upload(batch: torch.Tensor, device: torch.device) -> torch.Tensor:
    """On CUDA the host goes on to the next batch, and does not wait for the copy."""
    if device.type == "cuda" and batch.is_cpu:
        return pinned(batch).to(device, non_blocking=True)
    return batch.to(device)


@cache
def _processor() -> str:
    if platform.system() == "Darwin":
        command = ["sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def clock(device: torch.device) -> float:
    """Wall time; with one CPU thread, processor time, which other programs cannot inflate."""
    alone = device.type == "cpu" and torch.get_num_threads() == 1
    return time.process_time() if alone else time.perf_counter()


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    detail = "GPU" if device.type == "mps" else f"{threads} thread{'s' if threads > 1 else ''}"
    return f"{_processor()}, {detail}"
