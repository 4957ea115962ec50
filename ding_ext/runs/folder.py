"""One run's folder: where each file lies, and who may write to it."""

import contextlib
import itertools
import json
import re
import time
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ding_ext.core.errors import ConfigError, RunError
from ding_ext.runs.files import FORMAT, check_format, write_text
from ding_ext.runs.migrate import log_record, upgrade_checkpoint, upgrade_config, upgrade_log_record
from ding_ext.settings.loading import read_tree

_PACKAGES = "ding_ext", "di-engine", "torch", "numpy", "gym", "gymnasium", "recsim", "dm-control", "bsuite"
_CURVE_KEYS = {"env_steps", "train_seconds"}
LOCK = ".lock"


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.config, self.result = self.path / "config.yaml", self.path / "result.json"
        self.metrics, self.curve, self.events = self.path / "metrics.jsonl", self.path / "curve.png", self.path / "tb"
        self.signature = self.path / "config.sig"
        self.episodes = self.path / "episodes.pt"  # a control log's column names, and hashes of its episodes
        self.best, self.last = self.path / "ckpt" / "best.pt", self.path / "ckpt" / "last.pt"

    @classmethod
    def existing(cls, path: str | Path) -> "RunFolder":
        folder = cls(path)
        if not folder.config.is_file():
            raise ConfigError(f"{path} is not a run folder: it has no config.yaml.")
        return folder

    @classmethod
    def fresh(cls, name: str, seed: int) -> "RunFolder":
        """A new, empty folder under runs/."""
        stem = "{}_seed{}_{}".format(re.sub(r"[^\w-]+", "_", name)[:60], seed, time.strftime("%Y%m%d_%H%M%S"))
        parent = Path("runs")
        with _naming_folder_errors(parent):
            parent.mkdir(exist_ok=True)
        for attempt in itertools.count(1):
            path = parent / (stem if attempt == 1 else f"{stem}_{attempt}")
            with _naming_folder_errors(path), contextlib.suppress(FileExistsError):
                path.mkdir()
                break
        return cls(path)

    def check_unused(self) -> None:
        with _naming_folder_errors(self.path):
            if self.config.exists():
                raise ConfigError(f"{self.path} already holds a run. Add --resume, or choose another folder.")
            # A run that was killed before it had a config has left its lock, and at most these.
            leftovers = {self.episodes, self.log_record} if (self.path / LOCK).exists() else set()
            if self.path.exists() and any(x.name[0] != "." and x not in leftovers for x in self.path.iterdir()):
                raise ConfigError(f"{self.path} is not empty. Choose a new folder for the run.")

    def read_config(self) -> dict[str, Any]:
        return upgrade_config(read_tree(self.config), self.config)

    @property
    def log_record(self) -> Path:
        return self.path / "log.pt"

    def read_log_record(self) -> dict[str, Any] | None:
        """What a run keeps of the log of slates that it learned from."""
        from ding_ext.runs.checkpoints import load_checkpoint

        if self.log_record.exists():
            return upgrade_log_record(load_checkpoint(self.log_record))
        return log_record(self.config) if self.config.is_file() else None

    def read_checkpoint(self, path: Path) -> dict[str, Any]:
        from ding_ext.runs.checkpoints import load_checkpoint  # a report has no need of torch

        return upgrade_checkpoint(load_checkpoint(path), self.config)

    def read_result(self) -> dict[str, Any] | None:
        """None while the run is going, or if it was killed."""
        if not self.result.exists():
            return None
        result = _parse(self.result.read_bytes(), self.result, {"format"})
        check_format(result.get("format"), self.result)
        return result

    def write_result(self, status: str, **metrics: Any) -> dict[str, Any]:
        versions = {}
        for package in _PACKAGES:
            with contextlib.suppress(metadata.PackageNotFoundError):
                versions[package] = metadata.version(package)
        blank = dict.fromkeys(
            ["eval_return_mean", "eval_return_low", "eval_return_high", "eval_return_sem", "last_return_mean"]
        )
        result = {"format": FORMAT, "status": status, "env_steps": 0, "updates": 0, "train_seconds": 0.0}
        result |= blank | metrics | {"versions": versions}
        write_text(self.result, json.dumps(result, indent=2) + "\n")
        return result

    def read_metrics(self) -> list[Mapping[str, Any]]:
        lines = self.metrics.read_bytes().splitlines() if self.metrics.exists() else []
        return [_parse(line, self.metrics, _CURVE_KEYS) for line in lines if line.strip()]


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Creates the folder and holds it for this process. The system lets go if the process is killed."""
    lock = FileLock(path / LOCK, timeout=0)
    with _naming_folder_errors(path):
        path.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise ConfigError(f"{path} is in use by another process.") from None
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def _naming_folder_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(f"Cannot use {path} as a folder: {error.strerror}.") from None


def _parse(data: bytes, path: Path, keys: set[str]) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        if isinstance(value := json.loads(data), dict) and keys <= value.keys():
            return value
    raise RunError(f"{path} is damaged, or not ding_ext's. If you delete it, a resume writes it again.")
