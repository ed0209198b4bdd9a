"""The training loop of every neural model. A model describes its objective as a `TrainingTask`."""

from .checkpoint import Epoch
from .options import Training, make_precision_metadata
from .task import ScoreBatch, TrainingTask, make_validator
from .trainer import Trainer, TrainingResult, choose_epoch_count

__all__ = [
    "Epoch",
    "ScoreBatch",
    "Trainer",
    "Training",
    "TrainingResult",
    "TrainingTask",
    "choose_epoch_count",
    "make_precision_metadata",
    "make_validator",
]
