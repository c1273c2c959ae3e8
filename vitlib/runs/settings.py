"""How an experiment is carried out. Of these, only the epoch cap enters a run's id."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from vitlib.files import runs_dir
from vitlib.values import Count, value


@value
class Settings:
    seeds: Annotated[int, Field(ge=1, le=1000)] = 5
    epochs: Count = 30  # at most
    data: Literal["auto", "real", "synthetic"] = "auto"
    device: str = "auto"
    executor: Literal["local", "slurm"] = "local"
    slurm_partition: str | None = None
    slurm_account: str | None = None
    slurm_qos: str | None = None
    slurm_constraint: str | None = None
    slurm_gpus: Annotated[int, Field(ge=0)] = 1  # per run
    slurm_gpu_type: str | None = None
    slurm_cpus: Count = 4
    slurm_minutes: Count = 240
    slurm_memory_gb: Count | None = None
    slurm_array_limit: Count | None = None
    slurm_setup: str | None = None
    dry_run: bool = False
    train: bool = True
    keep_models: bool = False
    on_epoch: Callable[[dict[str, Any]], Any] | None = None
    store: Path | None = None  # in place of VITLIB_RUNS
    # For readers: the profile and the papermill flags that these settings came from.
    profile: str = "custom"
    flags: str = ""

    @property
    def store_root(self) -> Path:
        return self.store or runs_dir()
