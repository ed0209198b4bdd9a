"""What a model passes to the `Trainer`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ..._internal.arrays import FloatArray, Int64Array
from ..._internal.job import Job
from ...messages import Message, Parameter
from ..autograd import Tape, Weights, Worker, process_in_batches

#: Returns the log probability of each prediction in the examples at the given indices.
type ScoreBatch = Callable[[Tape, Weights, Int64Array], FloatArray]


@dataclass(frozen=True, kw_only=True)
class TrainingTask:
    """The trainable weights, the examples and the objective of one training run."""

    shapes: Mapping[str, tuple[int, ...]]
    #: Returns the initial weights for a seed.
    initialize_weights: Callable[[int], Mapping[str, FloatArray]]
    #: The number of tokens in each example.
    lengths: Int64Array
    #: The number of predictions in all examples.
    prediction_count: int
    score_batch: ScoreBatch
    #: Returns the mean loss on the validation data, if there is any.
    compute_validation_loss: Callable[[Weights], float] | None
    #: The values and arrays that identify this task in a checkpoint.
    fingerprint_parts: Iterable[object]
    #: The layer count times the width, which estimates the memory per token.
    activations_per_token: int
    #: Whether a batch has examples of similar lengths, which makes recurrent layers faster.
    sort_by_length: bool = True


def make_validator(
    score_batch: ScoreBatch, lengths: Int64Array, job: Job
) -> Callable[[Weights], float]:
    """Returns a `compute_validation_loss` function, which makes the same random draws each time."""
    if not len(lengths):
        raise ValueError(Message(t"the {Parameter('validation')} corpus is empty"))

    def compute_validation_loss(weights: Weights) -> float:
        # The key is the batch's first example, so that the sum does not depend on scheduling.
        results: dict[int, FloatArray] = {}

        def process_batch(worker: Worker, batch: Int64Array) -> None:
            results[batch[0]] = score_batch(Tape(worker, seed=batch[:1].tolist()), weights, batch)

        process_in_batches(job, lengths, process_batch)
        log_probs = np.concatenate([results[key] for key in sorted(results)])
        return -float(log_probs.sum(dtype=float)) / max(len(log_probs), 1)

    return compute_validation_loss
