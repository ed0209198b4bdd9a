"""Training checkpoints: model archives with the optimizer's arrays and the position in a run."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ... import _core
from ..._internal.arrays import FloatArray
from ..._internal.formats import is_model_file
from ..._internal.job import Job
from ..._internal.typing import StrPath
from ...messages import Message, Parameter

_ARCHIVE_KIND = "training-checkpoint"


class Epoch(NamedTuple):
    """The mean losses per prediction in one epoch, in nats.

    Attributes:
        loss: The loss on the training data, during the epoch.
        validation_loss: The loss on the validation data after the epoch, or None if there is none.
    """

    loss: float
    validation_loss: float | None


class EpochTotals(NamedTuple):
    """The sums over the batches of the current epoch so far."""

    batch_count: int = 0
    loss: float = 0.0
    prediction_count: int = 0


@dataclass
class TrainingProgress:
    """The position of a run."""

    history: list[Epoch] = field(default_factory=list)
    step_count: int = 0
    epoch_totals: EpochTotals = field(default_factory=EpochTotals)

    def count_epochs_since_best(self) -> int:
        """Returns the number of epochs after the one with the lowest validation loss."""
        losses = [loss for _, loss in self.history if loss is not None]
        return len(losses) - 1 - losses.index(min(losses)) if losses else 0


def compute_fingerprint(parts: Iterable[object]) -> str:
    """Hashes the bytes of arrays and the `repr` of other values.

    A `fingerprint_name` attribute replaces the class name, so that renaming a class does not
    invalidate existing checkpoints.
    """
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(part.data)
        elif name := getattr(part, "fingerprint_name", None):
            digest.update((name + repr(part).removeprefix(type(part).__qualname__)).encode())
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()


@dataclass(frozen=True)
class TrainingCheckpoint:
    """The checkpoint file of the run with `fingerprint`."""

    path: StrPath
    fingerprint: str

    def save(self, progress: TrainingProgress, arrays: dict[str, FloatArray]) -> None:
        """Replaces the file atomically, unless a weight is not finite."""
        if not np.isfinite(arrays["weights"]).all():
            return
        options = {
            "run": self.fingerprint,
            "history": progress.history,
            "step": progress.step_count,
            "epoch": progress.epoch_totals,
        }
        archive = _core.ModelArchive(_ARCHIVE_KIND, options, []).with_floats(arrays)
        archive.save(self.path, Job(progress=False))

    def restore(self, arrays: dict[str, FloatArray], has_validation: bool) -> TrainingProgress:
        """Reads the optimizer's `arrays` in place, and returns the position of the run."""
        path = Path(self.path)
        advice = Message(t"pass another file as {Parameter('checkpoint')}")
        if not is_model_file(path):
            raise ValueError(Message(t"{path} exists and is not a checkpoint; {advice}"))
        archive = _core.ModelArchive.open(path)
        archive.verify(Job(progress=False))
        options = archive.get_options()
        if archive.kind != _ARCHIVE_KIND or options["run"] != self.fingerprint:
            raise ValueError(
                Message(t"{path} is not a checkpoint of this text and these options; {advice}")
            )
        history = [Epoch(*losses) for losses in options["history"]]
        for name, array in arrays.items():
            array[:] = np.asarray(archive.get_floats(name))
        if history and has_validation:
            arrays["best"] = np.array(archive.get_floats("best"))
        return TrainingProgress(history, options["step"], EpochTotals(*options["epoch"]))
