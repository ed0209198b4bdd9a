"""The training loop: learning rate schedule, gradient clipping, early stopping and checkpoints.

Each worker computes the gradient of part of a batch, and the gradients are added in worker order.
A step's batch and dropout masks depend only on the seed and the step number, so a run that resumes
from a checkpoint gives the same model as an uninterrupted one.
"""

import contextlib
import dataclasses
import math
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._internal.arrays import FloatArray, Int64Array
from ..._internal.job import Job
from ...messages import Message, Parameter
from ..autograd import Tape, Worker, WorkerGroup, group_by_length, should_quantize
from .checkpoint import (
    Epoch,
    EpochTotals,
    TrainingCheckpoint,
    TrainingProgress,
    compute_fingerprint,
)
from .optimizer import Optimizer
from .options import Hyperparameters, Training, validate_hyperparameters
from .task import TrainingTask

_CHECKPOINT_INTERVAL_SECONDS = 60


class TrainingResult(NamedTuple):
    """The output of `Trainer.fit`."""

    #: The final weights, or with validation data those of the best epoch.
    weights: dict[str, FloatArray]
    #: The hyperparameters and the "history", as a model file stores them.
    metadata: dict[str, Any]


def get_learning_rate_factor(step: int, step_count: int) -> float:
    """Returns the schedule: linear warmup for 5% of the steps, at most 1,000, then linear decay."""
    warmup_steps = min(step_count // 20, 1000) + 1
    decay = (step_count - step) / max(step_count - warmup_steps + 1, 1)
    return max(0, min((step + 1) / warmup_steps, decay))


def choose_epoch_count(epoch_size: int, target_size: float, max_epochs: int) -> int:
    """Returns the number of epochs that process about `target_size` tokens or examples."""
    return min(max(round(target_size / epoch_size), 1), max_epochs)


class Trainer:
    """Runs one `TrainingTask`. Create it before reading the data, as it validates `options`.

    Attributes:
        overrides: The hyperparameters that `options` sets.
        checkpoint_path: The `checkpoint` option.
        job: The limits and the progress bar of the call.
    """

    def __init__(self, options: Training) -> None:
        self.overrides = validate_hyperparameters(options)
        self.checkpoint_path = options.get("checkpoint")
        self.job = Job(options.get("threads"), options.get("progress"), options.get("memory"))
        self._progress = TrainingProgress()
        self._checkpoint: TrainingCheckpoint | None = None

    def fit(self, task: TrainingTask, **defaults: Any) -> TrainingResult:
        """Trains the weights of `task`. `defaults` are the model's default `Hyperparameters`."""
        self._task = task
        self._options = options = Hyperparameters(**defaults | self.overrides)
        example_count = len(task.lengths)
        batch_size = min(options.batch_size, example_count)
        self._batch_tokens = max(1, batch_size * int(task.lengths.sum()) // example_count)
        self._loss_weight = example_count / (batch_size * task.prediction_count)
        max_workers = min(batch_size, self._check_memory_budget())
        with (
            contextlib.closing(self.job),
            WorkerGroup(self.job, self._batch_tokens, max_workers) as self._group,
        ):
            self._optimizer = Optimizer(
                task.initialize_weights(options.seed),
                self._group,
                should_quantize(options.precision),
            )
            self._open_checkpoint()
            self._run_epochs()
        arrays = self._optimizer.arrays
        arrays["weights"][:] = arrays.get("best", arrays["weights"])
        weights = {name: tensor.data for name, tensor in self._optimizer.worker_weights[0].items()}
        metadata = dataclasses.asdict(options) | {"history": self._progress.history}
        return TrainingResult(weights, metadata)

    def _check_memory_budget(self) -> int:
        """Returns the number of workers whose gradients fit in the budget, which is at least 1."""
        task = self._task
        weight_bytes = 4 * sum(map(math.prod, task.shapes.values()))
        max_batch_tokens = max(self._batch_tokens, int(task.lengths.max()))
        activation_bytes = 100 * max_batch_tokens * task.activations_per_token
        shared_bytes = 6 * weight_bytes + activation_bytes + 16 * int(task.lengths.sum())
        free_bytes = self.job.memory - shared_bytes
        if free_bytes < weight_bytes:
            raise ValueError(
                Message(
                    t"training needs about {shared_bytes + weight_bytes >> 20} MB; "
                    t"raise {Parameter('memory')}, "
                    t"or lower {Parameter('dim')} or {Parameter('batch_size')}"
                )
            )
        return free_bytes // weight_bytes

    def _open_checkpoint(self) -> None:
        """Resumes from the checkpoint file, or creates it so that a bad path fails early."""
        if self.checkpoint_path is None:
            return
        task = self._task
        arrays = self._optimizer.arrays
        parts = [self._options, *task.fingerprint_parts, task.lengths, arrays["weights"]]
        self._checkpoint = TrainingCheckpoint(self.checkpoint_path, compute_fingerprint(parts))
        if Path(self.checkpoint_path).exists():
            has_validation = task.compute_validation_loss is not None
            self._progress = self._checkpoint.restore(arrays, has_validation)
        else:
            self._save_checkpoint()

    def _save_checkpoint(self) -> None:
        if self._checkpoint:
            self._checkpoint.save(self._progress, self._optimizer.arrays)

    def _run_epochs(self) -> None:
        options = self._options
        task = self._task
        progress = self._progress
        last_save_time = time.monotonic()
        while (
            len(progress.history) < options.epochs
            and progress.count_epochs_since_best() < options.patience
        ):
            epoch_index = len(progress.history)
            rng = np.random.default_rng([options.seed, epoch_index])
            batches = group_by_length(task.lengths, self._batch_tokens, rng, task.sort_by_length)
            step_count = len(batches) * options.epochs
            for batch_index in range(progress.epoch_totals.batch_count, len(batches)):
                self.job.report("training", "batches", progress.step_count, step_count)
                step = len(batches) * epoch_index + batch_index
                learning_rate = get_learning_rate_factor(step, step_count) * options.learning_rate
                self._train_batch(batches[batch_index], learning_rate)
                if time.monotonic() - last_save_time > _CHECKPOINT_INTERVAL_SECONDS:
                    self._save_checkpoint()
                    last_save_time = time.monotonic()
            self._finish_epoch()

    def _finish_epoch(self) -> None:
        progress = self._progress
        validate = self._task.compute_validation_loss
        validation_loss = validate(self._optimizer.worker_weights[0]) if validate else None
        totals = progress.epoch_totals
        progress.history.append(
            Epoch(totals.loss / max(totals.prediction_count, 1), validation_loss)
        )
        progress.epoch_totals = EpochTotals()
        if validate and progress.count_epochs_since_best() == 0:
            self._optimizer.arrays["best"] = self._optimizer.arrays["weights"].copy()
        self._save_checkpoint()

    def _train_batch(self, batch: Int64Array, learning_rate: float) -> None:
        options = self._options
        progress = self._progress

        def compute_partial_gradient(worker: Worker) -> FloatArray:
            examples = batch[worker.index :: len(self._group.workers)]
            weights = self._optimizer.worker_weights[worker.index]
            seed = options.seed, progress.step_count, worker.index + 1
            tape = Tape(worker, self._loss_weight, options.dropout, seed)
            log_probs = np.empty(0, np.float32)
            if len(examples):
                with np.errstate(all="ignore"):
                    log_probs = self._task.score_batch(tape, weights, examples)
                    tape.backward()
            for tensor in weights.values():
                tensor.commit_gradient()
            return log_probs

        log_probs = np.concatenate(self._group.run_on_workers(compute_partial_gradient))
        loss = -float(log_probs.sum(dtype=float))
        gradient_norm = self._optimizer.reduce_gradients()
        if not math.isfinite(loss + gradient_norm):
            raise ValueError(
                Message(
                    t"training diverged at step {progress.step_count + 1}; "
                    t"lower {Parameter('learning_rate')}. Any checkpoint is from an earlier step"
                )
            )
        progress.step_count += 1
        totals = progress.epoch_totals
        progress.epoch_totals = EpochTotals(
            totals.batch_count + 1, totals.loss + loss, totals.prediction_count + len(log_probs)
        )
        gradient_scale = min(1, options.clip / (gradient_norm + 1e-6))
        self._optimizer.update_weights(options, learning_rate, gradient_scale, progress.step_count)
