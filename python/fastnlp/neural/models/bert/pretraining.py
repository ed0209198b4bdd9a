"""Masked language modeling and next-sentence prediction, with new random draws in every epoch."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...._internal.arrays import FloatArray, Int64Array
from ...._internal.job import Job
from ....ragged import Ragged, arange_rows, concatenate_ranges
from ...autograd import Batch, IdArray, Tape, Weights, get_sequence_indices, ops
from ...layers import Layers, WeightShapes
from ...training import TrainingTask, make_validator
from ..encoder import EncoderInputs
from .network import BertNetwork


@dataclass(frozen=True)
class TokenMasker:
    """Selects and corrupts the tokens that the masked language model predicts."""

    fraction: float
    mask_id: int
    #: Whether each id is a regular token, rather than a special token.
    is_regular: NDArray[np.bool_]

    def mask_tokens(self, batch: Batch, rng: np.random.Generator) -> tuple[IdArray, Int64Array]:
        """Returns the corrupted ids, and the offsets of the tokens to predict.

        Those are `fraction` of each sequence, and at least one token. 80% of them are masked, 10%
        are replaced by a random token, and 10% are unchanged.
        """
        is_maskable = self.is_regular[batch.ids]
        sequences = get_sequence_indices(batch.lengths)
        # Adding a uniform value before truncation rounds each count stochastically.
        counts = np.bincount(sequences, is_maskable) * self.fraction + rng.random(
            len(batch.lengths)
        )
        order = np.lexsort((rng.random(len(is_maskable)), ~is_maskable, sequences))
        offsets = np.sort(order[arange_rows(batch.lengths) < counts.astype(int).clip(1)[sequences]])
        offsets = offsets[is_maskable[offsets]]
        ids = batch.ids.copy()
        draws = rng.random(len(offsets))
        ids[offsets[draws < 0.8]] = self.mask_id
        replaced_offsets = offsets[draws >= 0.9]
        ids[replaced_offsets] = rng.choice(np.flatnonzero(self.is_regular), len(replaced_offsets))
        return ids, offsets


class PretrainingExamples:
    """The windows of a corpus.

    With `next_sentence`, an example is two windows. Each record then follows the previous record,
    and an empty record ends a document.
    """

    def __init__(
        self,
        network: BertNetwork,
        rows: Ragged[np.uint32],
        masker: TokenMasker,
        next_sentence: bool,
    ) -> None:
        self.network = network
        self.masker = masker
        self._next_sentence = next_sentence
        length = (network.sequence_length + 1) // 2 if next_sentence else network.sequence_length
        self.windows = EncoderInputs.from_rows(rows, length).windows
        has_text = self.windows.lengths > 2
        self._nonempty_windows = np.flatnonzero(has_text)
        #: The first window of each example.
        self._first_windows = (
            np.flatnonzero(has_text[:-1] & has_text[1:])
            if next_sentence
            else self._nonempty_windows
        )
        if not len(self._first_windows):
            detail = ", or has no two consecutive sentences" if next_sentence else ""
            raise ValueError(f"the corpus is empty{detail}")
        self.lengths = self.windows.lengths[self._first_windows]
        if next_sentence:
            self.lengths += self.windows.lengths[self._first_windows + 1] - 1

    def score_batch(self, tape: Tape, weights: Weights, example_indices: Int64Array) -> FloatArray:
        """Returns the log probabilities of the masked tokens, and then of next-sentence labels."""
        network = self.network
        first_windows = self._first_windows[example_indices]
        if self._next_sentence:
            keeps_successor = tape.rng.random(len(first_windows)) < 0.5
            random_windows = tape.rng.choice(self._nonempty_windows, len(first_windows))
            second_windows = np.where(keeps_successor, first_windows + 1, random_windows)
            batch, second_starts = self._join_windows(first_windows, second_windows)
        else:
            batch, second_starts = Batch.from_rows(self.windows, first_windows), None
        ids, masked_offsets = self.masker.mask_tokens(batch, tape.rng)
        masked_count = len(masked_offsets)
        output_rows = np.concatenate([masked_offsets, batch.starts])
        x = network.encode_batch(
            tape, weights, Batch(ids, batch.lengths), second_starts, output_rows
        )
        layers = Layers(tape, weights)
        log_probs = [np.empty(0, np.float32)]
        if masked_count:
            masked_states = ops.gather(tape, x, np.arange(masked_count))
            features = network.apply_mlm_transform(tape, weights, masked_states)
            log_probs.append(layers.score_targets(features, "embedding", batch.ids[masked_offsets]))
        if self._next_sentence:
            cls_states = ops.gather(tape, x, np.arange(masked_count, len(output_rows)))
            features = network.apply_pooler(tape, weights, cls_states)
            is_random = (second_windows != first_windows + 1).astype(np.uint32)
            log_probs.append(layers.score_targets(features, "next", is_random))
        return np.concatenate(log_probs)

    def _join_windows(
        self, first_windows: Int64Array, second_windows: Int64Array
    ) -> tuple[Batch, Int64Array]:
        """Returns the concatenated pairs, and the position at which each second window starts."""
        pairs = np.column_stack([first_windows, second_windows])
        # The second window loses its [CLS] token.
        starts = self.windows.offsets[pairs] + [0, 1]
        lengths = self.windows.offsets[pairs + 1] - starts
        ids = self.windows.values[concatenate_ranges(starts.ravel(), lengths.ravel())]
        return Batch(ids, lengths.sum(1)), lengths[:, 0]


def make_pretraining_task(
    examples: PretrainingExamples,
    held_out: PretrainingExamples | None,
    base_weights: Mapping[str, FloatArray],
    job: Job,
) -> TrainingTask:
    """Returns a task that starts from `base_weights`, and initializes any missing weights."""
    network = examples.network
    masker = examples.masker
    shapes = network.get_shapes()
    pretrained = {name: array for name, array in base_weights.items() if name in shapes}

    def initialize_weights(seed: int) -> dict[str, FloatArray]:
        new_shapes = WeightShapes(item for item in shapes.items() if item[0] not in pretrained)
        counts = np.bincount(examples.windows.values, minlength=network.words)
        smoothed = counts * masker.is_regular + 0.5
        unigram_bias = {"embedding.bias": np.log(smoothed / smoothed.sum()).astype(np.float32)}
        return new_shapes.initialize_weights(seed, network.layers) | unigram_bias | pretrained

    masked_count = round(masker.fraction * int(examples.lengths.sum()))
    validator = make_validator(held_out.score_batch, held_out.lengths, job) if held_out else None
    validation_ids = held_out.windows.values if held_out else None
    return TrainingTask(
        shapes=shapes,
        initialize_weights=initialize_weights,
        lengths=examples.lengths,
        prediction_count=max(len(examples.lengths), masked_count),
        score_batch=examples.score_batch,
        compute_validation_loss=validator,
        fingerprint_parts=[network, masker.fraction, examples.windows.values, validation_ids],
        activations_per_token=network.layers * network.dim,
        sort_by_length=False,
    )
