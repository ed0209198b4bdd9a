"""The `Seq2Seq` class."""

import contextlib
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from .... import _core
from ...._internal.arrays import FloatArray, Int64Array
from ...._internal.job import Job, emit_notice
from ...._internal.plots import plot_heat_map
from ...._internal.sources import resolve_training_corpus
from ...._internal.validation import validate_float, validate_int
from ....bitext import Pairs, read_bitext_sides
from ....messages import Message, Parameter
from ....subword import Tokenizer
from ....translate import Translator
from ...autograd import (
    Batch,
    IdArray,
    Tape,
    Weights,
    Worker,
    get_sequence_indices,
    ops,
    process_in_batches,
)
from ...layers import DecoderState, Layers
from ...training import (
    ScoreBatch,
    Trainer,
    Training,
    TrainingTask,
    choose_epoch_count,
    make_validator,
)
from ..base import NeuralModel, read_network, read_weights
from .beam_search import Hypothesis, beam_search
from .encoding import (
    EncodedPairs,
    encode_all_pairs,
    encode_texts,
    encode_valid_pairs,
    split_long_texts,
)
from .network import AttentionType, EncoderDecoder, Seq2SeqArchitecture


class Attention(NamedTuple):
    """The cross-attention of one sentence pair.

    Attributes:
        source: The source tokens, which end with `</s>`.
        target: The target tokens, which end with `</s>`.
        weights: An array of shape (layers, heads, len(target), len(source)).
    """

    source: list[str]
    target: list[str]
    weights: FloatArray


class Seq2Seq(NeuralModel, Translator, kind="seq2seq"):
    """A neural translation model: an encoder and a decoder over the subwords of both languages.

    Attributes:
        tokenizer: The subword tokenizer of both languages.

    Examples:
        >>> import fastnlp
        >>> pairs = [("ein hund", "a dog"), ("eine katze", "a cat")] * 10
        >>> model = fastnlp.Seq2Seq.train(
        ...     pairs, architecture="gru", dim=32, vocab_size=268, epochs=50, learning_rate=0.02
        ... )
        >>> model.translate("eine katze")
        'a cat'
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        network: EncoderDecoder,
        weights: Mapping[str, FloatArray],
        metadata: dict[str, Any],
    ) -> None:
        super().__init__(weights, metadata)
        self.tokenizer = tokenizer
        self._network = network
        #: The token that starts and ends a text.
        self._boundary_id = tokenizer.vocab_size

    @classmethod
    def train(
        cls,
        bitext: Pairs,
        *,
        architecture: Seq2SeqArchitecture = "transformer",
        attention: AttentionType = "dot",
        layers: int | None = None,
        dim: int = 256,
        heads: int | None = None,
        vocab_size: int = 6000,
        tokenizer: Tokenizer | None = None,
        sequence_length: int = 256,
        label_smoothing: float = 0.1,
        validation: Pairs | None = None,
        **training: Unpack[Training],
    ) -> Self:
        """Trains a model that translates the source of each pair into its target.

        Args:
            bitext: The sentence pairs, which are held in memory.
            architecture: "transformer", "lstm", "gru" or "rnn".
            attention: "dot", or for a recurrent network also "additive" or "none".
            layers: The number of layers in the encoder and in the decoder. None is 3 for a
                Transformer, and otherwise 1.
            dim: The size of the embeddings and hidden states, which must be even.
            heads: The number of attention heads. None is 4 for a Transformer, and otherwise 1.
            vocab_size: The size of the byte-level BPE that is trained on both sides.
            tokenizer: A tokenizer to use instead of training one, or None.
            sequence_length: Pairs with more tokens on a side are skipped, with a notice.
            label_smoothing: The fraction of each target that is spread over all tokens, up to 0.9.
            validation: Pairs for early stopping, or None. The epoch with the lowest loss on them
                is kept.
            **training: The options in `Training`. By default, 1 to 30 epochs process about 300,000
                pairs.

        Returns:
            The trained model.

        Raises:
            ValueError: An option is invalid, a bitext has no usable pair, the network does not fit
                in `memory`, the checkpoint belongs to another run, or training diverges.
        """
        trainer = Trainer(training)
        is_transformer = architecture == "transformer"
        if layers is None:
            layers = 3 if is_transformer else 1
        if heads is None:
            heads = 4 if is_transformer else 1
        if attention == "additive" and heads != 1:
            raise ValueError(
                Message(
                    t"{Parameter('attention', 'additive')} needs a recurrent "
                    t"{Parameter('architecture')} and {Parameter('heads', 1)}, not {heads} heads"
                )
            )
        network = EncoderDecoder(architecture, attention, layers, dim, heads, sequence_length)
        label_smoothing = validate_float(
            "label_smoothing", label_smoothing, allow_zero=True, max_value=0.9
        )
        job = trainer.job
        sides = read_bitext_sides(bitext, job, resolve_training_corpus)
        if not any(map(all, zip(*sides, strict=True))):
            raise ValueError("the bitext is empty: no pair has text on both sides")
        tokenizer = tokenizer or Tokenizer.train(
            (f" {text}" for text in itertools.chain(*sides)),
            vocab_size=validate_int("vocab_size", vocab_size, 256),
            min_frequency=2,
            threads=job.threads,
        )
        untrained = cls(tokenizer, network, {}, {})

        def make_scorer(pairs: EncodedPairs) -> ScoreBatch:
            return lambda tape, weights, batch: untrained._score_pairs(
                tape,
                weights,
                Batch.from_rows(pairs.sources, batch),
                Batch.from_rows(pairs.targets, batch),
                label_smoothing,
            )

        pairs = encode_valid_pairs(tokenizer, sides, network.sequence_length, "training")
        fingerprint_parts = [network, label_smoothing, pairs.sources.values, pairs.targets.values]
        validator = None
        if validation is not None:
            held_out = encode_valid_pairs(
                tokenizer, read_bitext_sides(validation, job), network.sequence_length, "validation"
            )
            validator = make_validator(make_scorer(held_out), held_out.lengths, job)
            fingerprint_parts += [held_out.sources.values, held_out.targets.values]
        shapes = network.get_shapes(tokenizer.vocab_size + 1)
        task = TrainingTask(
            shapes=shapes,
            initialize_weights=lambda seed: shapes.initialize_weights(seed, network.layers),
            lengths=pairs.lengths,
            prediction_count=len(pairs.targets.values) + len(pairs.targets),
            score_batch=make_scorer(pairs),
            compute_validation_loss=validator,
            fingerprint_parts=fingerprint_parts,
            activations_per_token=network.layers * network.dim,
            sort_by_length=not is_transformer,
        )
        weights, metadata = trainer.fit(
            task,
            epochs=choose_epoch_count(len(pairs.sources), 300_000, 30),
            batch_size=64,
            learning_rate=(1.5e-3 if is_transformer else 3e-3) * min(1, 256 / network.dim),
            dropout=0.15 if is_transformer else 0.2,
            weight_decay=0.1,
            patience=3,
        )
        # A network drops words from sources that are much longer than its training sentences, so
        # `translate` splits those that exceed "longest".
        length = int(np.quantile(pairs.sources.lengths, 0.999, method="higher"))
        metadata |= {"label_smoothing": label_smoothing, "longest": max(length + length // 2, 32)}
        return cls(tokenizer, network, weights, metadata)

    def log_prob(
        self, bitext: Pairs, *, threads: int | None = None, progress: bool | None = None
    ) -> NDArray[np.float64]:
        """Scores translations.

        Args:
            bitext: The sentence pairs.
            threads: The number of threads, or None for one per core.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            The natural log probability of each pair's target, given its source.

        Raises:
            ValueError: A side has more than `sequence_length` tokens.
        """
        job = Job(threads, progress)
        sides = read_bitext_sides(bitext, job)
        pairs = encode_all_pairs(self.tokenizer, sides, self._network.sequence_length)
        totals = np.zeros(len(pairs.sources))

        def process_batch(worker: Worker, batch: Int64Array) -> None:
            source = Batch.from_rows(pairs.sources, batch)
            target = Batch.from_rows(pairs.targets, batch)
            log_probs = self._score_pairs(Tape(worker), self._weights, source, target)
            totals[batch] = np.bincount(get_sequence_indices(target.lengths + 1), log_probs)

        with contextlib.closing(job):
            process_in_batches(job, pairs.lengths, process_batch)
        return totals

    def attention(self, source: str, target: str | None = None) -> Attention:
        """Computes the decoder's attention to the source.

        Args:
            source: The source sentence.
            target: The target sentence, or None for the model's translation of `source`.

        Returns:
            The tokens of both sides and the attention weights.

        Raises:
            ValueError: The model has no attention, or a side is too long.
        """
        if self._network.attention == "none":
            raise ValueError(
                Message(t"this model was trained with {Parameter('attention', 'none')}")
            )
        if target is None:
            target = self.translate(source)
        pair = encode_all_pairs(self.tokenizer, ([source], [target]), self._network.sequence_length)
        source_batch, target_batch = (Batch(side.values, side.lengths) for side in pair)
        saved_weights: list[FloatArray] = []
        self._score_pairs(Tape(), self._weights, source_batch, target_batch, 0, saved_weights)
        source_tokens, target_tokens = (
            [*(self.tokenizer.decode([id]).strip() for id in side.values.tolist()), "</s>"]
            for side in pair
        )
        shape = len(saved_weights), -1, len(target_tokens), len(source_tokens)
        return Attention(source_tokens, target_tokens, np.reshape(saved_weights, shape))

    def plot(self, source: str, target: str | None = None, *, axes: Any = None) -> Any:
        """Draws the last layer's attention, averaged over heads. It needs the `plots` extra.

        Args:
            source: The source sentence.
            target: The target sentence, or None for the model's translation of `source`.
            axes: The Matplotlib axes to draw on, or None for a new figure.

        Returns:
            The Matplotlib figure with the heat map.
        """
        attention = self.attention(source, target)
        weights = attention.weights[-1].mean(axis=0).T
        return plot_heat_map(weights, attention.source, attention.target, "attention", axes).figure

    def __repr__(self) -> str:
        network = self._network
        return (
            f"<Seq2Seq: {network.architecture} {network.layers} x {network.dim}, "
            f"{self.tokenizer.vocab_size:,} tokens, {self._get_sizes()['weights']:,} weights>"
        )

    def _score_pairs(
        self,
        tape: Tape,
        weights: Weights,
        source: Batch,
        target: Batch,
        label_smoothing: float = 0,
        saved_weights: list[FloatArray] | None = None,
    ) -> FloatArray:
        """Returns the log probability of each target token and of each target's end."""
        layers = Layers(tape, weights, head_count=self._network.heads)
        encoded = self._network.encode(layers, source.append_token(self._boundary_id))
        decoder_input = target.prepend_token(self._boundary_id)
        source_indices = get_sequence_indices(decoder_input.lengths)
        hidden = self._network.decode(layers, encoded, decoder_input, source_indices, saved_weights)
        target_ids = target.append_token(self._boundary_id).ids
        return ops.score_targets(
            tape, hidden, weights["embedding"], weights["output.bias"], target_ids, label_smoothing
        )

    def _search_batch(
        self, worker: Worker, source: Batch, beam: int, length_penalty: float
    ) -> list[Hypothesis]:
        network = self._network
        tape = Tape(worker)
        layers = Layers(tape, self._weights, head_count=network.heads)
        encoded = network.encode(layers, source.append_token(self._boundary_id))
        layers.state = state = DecoderState()
        table, bias = self._weights["embedding"], self._weights["output.bias"]

        def decode_step(
            sentences: Int64Array, parents: Int64Array, ids: IdArray
        ) -> ops.TopPredictions:
            state.extend_sequences(ids, parents)
            hidden = network.decode(layers, encoded, Batch(ids, np.ones_like(parents)), sentences)
            return ops.predict_top_k(tape, hidden, table, bias, beam)

        max_lengths = 3 * source.lengths + 10
        return beam_search(decode_step, max_lengths, self._boundary_id, beam, length_penalty)

    def _translate(
        self, texts: list[str], job: Job, beam: int = 5, length_penalty: float = 1
    ) -> list[str]:
        beam = validate_int("beam", beam, 1, 10_000)
        length_penalty = validate_float(
            "length_penalty", length_penalty, allow_zero=True, max_value=10
        )
        max_length = min(self._metadata["longest"], self._network.sequence_length)
        rows = encode_texts(self.tokenizer, texts)
        segments, segment_counts = split_long_texts(self.tokenizer, rows, max_length)
        hypotheses: dict[int, Hypothesis] = {}

        def process_batch(worker: Worker, batch: Int64Array) -> None:
            best = self._search_batch(
                worker, Batch.from_rows(segments, batch), beam, length_penalty
            )
            hypotheses.update(zip(batch.tolist(), best, strict=True))

        process_in_batches(job, segments.lengths, process_batch, max(6000 // beam, 1))
        if count := sum(not hypothesis.is_complete for hypothesis in hypotheses.values()):
            emit_notice(f"translations truncated at three times their source's length: {count:,}")
        translations = (
            self.tokenizer.decode(hypotheses[index].ids).strip() for index in range(len(hypotheses))
        )
        return [" ".join(itertools.islice(translations, count)) for count in segment_counts]

    def _to_archive(self) -> _core.ModelArchive:
        return self._make_archive(self._network, {"tokenizer": self.tokenizer})

    @classmethod
    def _from_archive(cls, archive: _core.ModelArchive) -> Self:
        tokenizer = Tokenizer._from_archive(archive.get_part("tokenizer"))
        with read_network(archive, EncoderDecoder) as (network, metadata):
            validate_int("longest", metadata["longest"], 1)
            weights = read_weights(archive, network.get_shapes(tokenizer.vocab_size + 1))
            return cls(tokenizer, network, weights, metadata)
