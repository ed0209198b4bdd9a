"""The training options that every neural model accepts."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypedDict

from ..._internal.typing import ByteSize, StrPath
from ..._internal.validation import (
    get_choices,
    validate_choice,
    validate_float,
    validate_int,
    validate_option_names,
)
from ..autograd import Precision

type OptimizerName = Literal["adamw", "sgd"]


class Training(TypedDict, total=False):
    """The training options of neural models. None selects the model's default.

    Attributes:
        epochs: The number of passes over the data. The default depends on the size of the data.
        batch_size: The mean number of sequences in a batch.
        optimizer: "adamw" (the default) or "sgd".
        learning_rate: The peak rate. It rises linearly for 5% of the run, and then falls to 0.
        weight_decay: The decoupled weight decay, which is applied to matrices only.
        clip: Gradients are clipped to this global L2 norm. The default is 1.
        dropout: The dropout rate, from 0 to 0.95.
        patience: With validation data, training stops this many epochs after the best epoch.
        precision: The number format of matrix products: "int16" (the default), which is faster,
            or "float32".
        checkpoint: A file in which the run is saved every minute and after every epoch. If the file
            exists, training resumes from it.
        seed: The seed of the initial weights, the batch order and dropout. The default is 0.
        memory: The memory budget, in bytes or as a size such as "4GB". The default is half of the
            machine's memory.
        threads: The number of threads, which affects the result. The default is one per core.
        progress: Whether to show a progress bar. By default, one is shown on a terminal.
    """

    epochs: int | None
    batch_size: int | None
    optimizer: OptimizerName | None
    learning_rate: float | None
    weight_decay: float | None
    clip: float | None
    dropout: float | None
    patience: int | None
    precision: Precision | None
    checkpoint: StrPath | None
    seed: int | None
    memory: ByteSize | None
    threads: int | None
    progress: bool | None


@dataclass(frozen=True)
class Hyperparameters:
    """The options that affect the trained weights. The field names are keys in model files."""

    #: Stands for the class name in the fingerprint of a training checkpoint.
    fingerprint_name: ClassVar[str] = "Settings"

    epochs: int = 1
    batch_size: int = 32
    optimizer: OptimizerName = "adamw"
    learning_rate: float = 2e-3
    weight_decay: float = 0.05
    clip: float = 1
    dropout: float = 0.1
    patience: int = 2
    precision: Precision = "int16"
    seed: int = 0


_VALIDATORS: dict[str, Callable[[str, Any], object]] = {
    "epochs": functools.partial(validate_int, min_value=1),
    "batch_size": functools.partial(validate_int, min_value=1),
    "optimizer": functools.partial(validate_choice, choices=get_choices(OptimizerName)),
    "learning_rate": validate_float,
    "weight_decay": functools.partial(validate_float, allow_zero=True),
    "clip": validate_float,
    "dropout": functools.partial(validate_float, allow_zero=True, max_value=0.95),
    "patience": functools.partial(validate_int, min_value=1),
    "precision": functools.partial(validate_choice, choices=get_choices(Precision)),
    "seed": functools.partial(validate_int, min_value=0),
}


def validate_hyperparameters(options: Training) -> dict[str, Any]:
    """Returns the `Hyperparameters` fields that `options` sets, which override the defaults."""
    validate_option_names(options, Training)
    overrides = {
        name: validate(name, value)
        for name, validate in _VALIDATORS.items()
        if (value := options.get(name)) is not None
    }
    if overrides.get("optimizer") == "sgd":
        return {"learning_rate": 2.0, "weight_decay": 0.0} | overrides
    return overrides


def make_precision_metadata(precision: Precision | None) -> dict[str, Any]:
    """Returns the training metadata that makes a loaded model run at `precision`."""
    if precision is None:
        return {}
    return {"precision": validate_choice("precision", precision, get_choices(Precision))}
