"""The `NeuralLM` class."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from .... import _core
from ...._internal.arrays import FloatArray, Int64Array
from ...._internal.job import Job, emit_notice
from ...._internal.sources import Source, read_records, resolve_corpus, resolve_training_corpus
from ...._internal.specs import BatchesSpec, ItemsSpec, SourceSpec
from ...._internal.typing import StrPath
from ...._preprocessor import TokenizerOption
from ....lm import START, UNKNOWN, LanguageModel, NgramLM, ScoresCallback
from ....messages import Message, Parameter
from ....vectors import WordVectors
from ...autograd import Batch, Precision, Tape, Weights, Worker, ops, process_in_batches
from ...layers import DecoderState
from ...training import (
    ScoreBatch,
    Trainer,
    Training,
    TrainingTask,
    choose_epoch_count,
    make_precision_metadata,
    make_validator,
)
from ..base import NeuralModel, read_network, read_weights
from ..huggingface import HuggingFaceCheckpoint
from .gpt2 import read_gpt2
from .network import SUPPRESSED_BIAS, LMArchitecture, LMNetwork, PositionEncoding
from .windows import ContextWindows, get_window_start


class NeuralLM(NeuralModel, LanguageModel, kind="neural-lm"):
    """A neural network that predicts each token of a record from the tokens before it.

    In a record that is longer than `sequence_length`, every token is predicted from at least half
    that many tokens.

    Examples:
        >>> import fastnlp
        >>> texts = ["the cat sleeps", "a dog barks"] * 20
        >>> lm = fastnlp.NeuralLM.train(texts, dim=16, layers=1, epochs=30, learning_rate=0.03)
        >>> lm.next_words("a dog", k=1)[0][0]
        'barks'
    """

    def __init__(
        self,
        unigram: NgramLM,
        network: LMNetwork,
        weights: Mapping[str, FloatArray],
        metadata: dict[str, Any],
    ) -> None:
        super().__init__(weights, metadata)
        #: Holds the vocabulary and preprocesses text.
        self._unigram = unigram
        self._network = network

    @classmethod
    def train(
        cls,
        source: Source,
        *,
        architecture: LMArchitecture = "lstm",
        layers: int | None = None,
        dim: int = 256,
        heads: int = 4,
        window: int = 4,
        positions: PositionEncoding = "learned",
        tied: bool = True,
        vectors: WordVectors | None = None,
        vocab_size: int | None = None,
        min_count: int = 1,
        vocabulary: StrPath | Iterable[str] | None = None,
        tokenizer: TokenizerOption = "whitespace",
        lowercase: bool = False,
        sequence_length: int = 64,
        validation: Source | None = None,
        **training: Unpack[Training],
    ) -> Self:
        """Trains a language model on a corpus, which is held in memory.

        Args:
            source: The corpus, with one sentence or document per record. A `str` is a path.
            architecture: "lstm", "gru", "rnn", "transformer", "feed-forward" or "log-bilinear".
            layers: The number of layers. None is 4 for a Transformer, 2 for an LSTM or a GRU, and
                otherwise 1.
            dim: The size of the embeddings and hidden states.
            heads: The number of attention heads of a Transformer, which must divide `dim`.
            window: The number of context tokens of a feed-forward or log-bilinear model.
            positions: The position encoding of a Transformer: "learned" or "sinusoidal".
            tied: Whether the output layer shares its weights with the embeddings.
            vectors: Word vectors of size `dim` that initialize the embeddings, or None.
            vocab_size: Keep this many of the most frequent words. None is 8,000, or no limit with
                a `vocabulary` or a subword `tokenizer`.
            min_count: Words that occur fewer times become `<unk>`.
            vocabulary: A fixed vocabulary, as words or a file of words, or None.
            tokenizer: "whitespace", "words", "chars", or a subword `Tokenizer`.
            lowercase: Whether to lowercase text, in training and whenever the model is used.
            sequence_length: The number of tokens that the network reads at once, from 2 to 8,192.
            validation: A corpus for early stopping, or None. The epoch with the lowest loss on it
                is kept.
            **training: The options in `Training`. By default, 1 to 10 epochs process about five
                million tokens.

        Returns:
            The trained model.

        Raises:
            ValueError: An option is invalid, a corpus is empty, the network does not fit in
                `memory`, the checkpoint belongs to another run, or training diverges.
        """
        if layers is None:
            layers = {"transformer": 4, "lstm": 2, "gru": 2}.get(architecture, 1)
        network = LMNetwork(
            architecture, layers, dim, heads, window, sequence_length, positions, bool(tied)
        )
        trainer = Trainer(training)
        if vectors is not None and vectors.dim != dim:
            advice = Parameter("dim", vectors.dim)
            raise ValueError(Message(t"the vectors have {vectors.dim} dimensions; pass {advice}"))
        if vocab_size is None and vocabulary is None and isinstance(tokenizer, str):
            vocab_size = 8000
        records = read_records(resolve_training_corpus(source), trainer.job)
        unigram = NgramLM.train(
            iter(records),
            order=1,
            smoothing="add-k",
            vocab_size=vocab_size,
            min_count=min_count,
            vocabulary=vocabulary,
            tokenizer=tokenizer,
            lowercase=lowercase,
            threads=training.get("threads"),
            progress=training.get("progress"),
        )
        windows = _read_windows(unigram, [ItemsSpec(records)], network, overlap=False)

        def make_scorer(windows: ContextWindows) -> ScoreBatch:
            return lambda tape, weights, batch: _score_windows(
                network, tape, weights, windows, batch
            )[1]

        validator = validation_ids = None
        if validation is not None:
            held_out = _read_windows(unigram, resolve_corpus(validation), network, overlap=True)
            validator = make_validator(make_scorer(held_out), held_out.lengths, trainer.job)
            validation_ids = held_out.ids
        token_count = int(windows.lengths.sum())
        task = TrainingTask(
            shapes=network.get_shapes(len(unigram.vocabulary)),
            initialize_weights=lambda seed: _initialize_weights(unigram, network, vectors, seed),
            lengths=windows.lengths,
            prediction_count=token_count,
            score_batch=make_scorer(windows),
            compute_validation_loss=validator,
            fingerprint_parts=[network, unigram.vocabulary, windows.ids, validation_ids],
            activations_per_token=network.layers * network.dim,
        )
        epochs = trainer.overrides.get("epochs", choose_epoch_count(token_count, 5e6, 10))
        base_rate = {"lstm": 6e-3, "gru": 4e-3}.get(architecture, 2e-3)
        result = trainer.fit(
            task,
            epochs=epochs,
            learning_rate=base_rate * min(1, 256 / network.dim),
            dropout=min(0.05 * (epochs - 1), 0.1 if architecture == "transformer" else 0.25),
        )
        return cls(unigram, network, result.weights, result.metadata)

    @classmethod
    def load(
        cls, name: StrPath, *, revision: str | None = None, precision: Precision | None = None
    ) -> Self:
        """Loads a transformers checkpoint of the GPT-2 family. `fastnlp.load` opens saved models.

        The checkpoint's end-of-text token is both `<s>` and `</s>`.

        Args:
            name: A directory, or a name on the Hugging Face Hub, which needs the `hub` extra.
            revision: The branch, tag or commit on the Hub, or None for the default branch.
            precision: "float32", or "int16", which is faster and slightly less accurate. None is
                "float32".

        Returns:
            The model.

        Raises:
            ValueError: The checkpoint has an unsupported architecture or setting.
            FormatError: A weight is missing or has the wrong shape.
            OSError: A file is missing or cannot be downloaded.
        """
        metadata = make_precision_metadata(precision)
        return cls(*read_gpt2(HuggingFaceCheckpoint(name, revision)), metadata)

    @property
    def vocabulary(self) -> Sequence[str]:
        """The words, in order of their ids."""
        return self._unigram.vocabulary

    def __contains__(self, word: str) -> bool:
        return word in self._unigram

    def tokenize(self, text: str | Sequence[str]) -> list[str]:
        """Splits a text as the model does.

        Args:
            text: A text, or its tokens.

        Returns:
            The tokens, without `<s>` and `</s>`.
        """
        return self._unigram.tokenize(text)

    def __repr__(self) -> str:
        network = self._network
        sizes = self._get_sizes()
        return (
            f"<NeuralLM: {network.architecture} {network.layers} x {network.dim}, "
            f"{sizes['words']:,} words, {sizes['weights']:,} weights>"
        )

    def _detokenize(self, tokens: list[str]) -> str:
        return self._unigram._detokenize(tokens)

    def _get_preprocessing(self) -> tuple[object, bool]:
        return self._unigram._get_preprocessing()

    def _score_source(
        self,
        source_specs: Iterable[SourceSpec],
        bos: bool,
        eos: bool,
        callback: ScoresCallback,
        job: Job,
    ) -> None:
        window_length = self._network.sequence_length
        with contextlib.closing(job):
            for batches in _core.Reader(source_specs, job):
                ids, offsets = self._unigram._predictor.encode_batches(
                    batches, START if bos else UNKNOWN, eos
                )
                offsets64 = offsets.astype(np.int64)
                windows = ContextWindows.from_records(ids, offsets64, window_length, overlap=True)
                log_probs = np.delete(self._score_ids(windows, job), offsets64[:-1])
                # The unigram model's results provide the record boundaries and the OOV flags.
                templates: list[_core.Scores] = []
                self._unigram._score_source(
                    [BatchesSpec(batches)], bos, eos, templates.append, Job(1, False)
                )
                for template in templates:
                    is_oov = template.get_token_columns()["oov"]
                    batch_log_probs, log_probs = np.split(log_probs, [len(is_oov)])
                    orders = np.zeros(len(is_oov), np.uint8)
                    callback(template.replace(batch_log_probs, orders, is_oov))

    def _score_ids(self, windows: ContextWindows, job: Job) -> NDArray[np.float64]:
        """Returns the log probability of each of `windows.ids`, with 0 at the start of a record."""
        result = np.zeros(len(windows.ids))

        def process_batch(worker: Worker, batch: Int64Array) -> None:
            offsets, log_probs = _score_windows(
                self._network, Tape(worker), self._weights, windows, batch
            )
            result[offsets] = log_probs

        process_in_batches(job, windows.lengths, process_batch)
        return result

    def _compute_distribution(self, context: list[str], bos: bool) -> NDArray[np.float32]:
        return self._make_incremental_predictor(bos)(context)

    def _make_incremental_predictor(self, bos: bool) -> Callable[[list[str]], NDArray[np.float32]]:
        network = self._network
        ids = [START if bos else UNKNOWN]
        window_start = 0
        state = DecoderState()
        tape = Tape()

        def predict_next_word(context: list[str]) -> NDArray[np.float32]:
            nonlocal window_start, state
            ids.extend(self._unigram._predictor.encode_record(context[len(ids) - 1 :]))
            required_start = get_window_start(len(ids) - 1, network.sequence_length)
            if required_start != window_start:
                window_start = required_start
                state = DecoderState()
            new_ids = np.array(ids[window_start + len(state.ids) :], np.uint32)
            batch = Batch(new_ids, np.array([len(new_ids)]))
            hidden = network.compute_hidden_states(tape, self._weights, batch, state).data[-1:]
            table, bias = network.get_output_layer(self._weights)
            scores = tape.matmul(hidden, table, bias.data, transpose=True)[0]
            scores = np.exp(scores - scores.max())
            return np.asarray(scores / scores.sum())

        return predict_next_word

    def _get_sizes(self) -> dict[str, Any]:
        return {"words": len(self._weights["embedding"].data)} | super()._get_sizes()

    def _to_archive(self) -> _core.ModelArchive:
        return self._make_archive(self._network, {"words": self._unigram})

    @classmethod
    def _from_archive(cls, archive: _core.ModelArchive) -> Self:
        unigram = NgramLM._from_archive(archive.get_part("words"))
        with read_network(archive, LMNetwork) as (network, metadata):
            weights = read_weights(archive, network.get_shapes(len(unigram.vocabulary)))
            return cls(unigram, network, weights, metadata)


def _initialize_weights(
    unigram: NgramLM, network: LMNetwork, vectors: WordVectors | None, seed: int
) -> dict[str, FloatArray]:
    """Returns weights whose predictions are close to the unigram distribution."""
    weights = network.get_shapes(len(unigram.vocabulary)).initialize_weights(seed, network.layers)
    weights["output.bias"] = np.log(unigram._compute_distribution([], False).clip(1e-30))
    weights["output.bias"][START] = SUPPRESSED_BIAS
    if vectors is not None:
        covered = {index: word for index, word in enumerate(unigram.vocabulary) if word in vectors}
        if not covered:
            raise ValueError(Message(t"{Parameter('vectors')} has none of the corpus's words"))
        rows = vectors[list(covered.values())]
        table = weights["embedding"]
        table[list(covered)] = rows * (2 * table.std() / (rows.std() or 1))
        # The count excludes <unk>, <s> and </s>.
        if missing_count := len(table) - 3 - len(covered):
            emit_notice(f"words with no vector, which are initialized randomly: {missing_count}")
    return weights


def _read_windows(
    unigram: NgramLM, source_specs: Iterable[SourceSpec], network: LMNetwork, *, overlap: bool
) -> ContextWindows:
    id_arrays = []
    length_arrays = []
    for batches in _core.Reader(source_specs, Job(progress=False)):
        ids, offsets = unigram._predictor.encode_batches(batches, START, True)
        id_arrays.append(ids)
        length_arrays.append(np.diff(offsets).astype(np.int64))
    # An empty training corpus has already failed in the unigram model.
    if not id_arrays:
        raise ValueError(Message(t"the {Parameter('validation')} corpus is empty"))
    record_offsets = np.concatenate([[0], *length_arrays]).cumsum()
    return ContextWindows.from_records(
        np.concatenate(id_arrays), record_offsets, network.sequence_length, overlap=overlap
    )


def _score_windows(
    network: LMNetwork, tape: Tape, weights: Weights, windows: ContextWindows, batch: Int64Array
) -> tuple[Int64Array, FloatArray]:
    """Returns the offsets and the log probabilities of the ids that `batch`'s windows predict."""
    offsets, scored = windows.locate_tokens(batch)
    inputs = Batch(windows.ids[offsets], windows.lengths[batch])
    hidden = network.compute_hidden_states(tape, weights, inputs)
    if len(scored) < len(offsets):
        hidden = ops.gather(tape, hidden, scored)
        offsets = offsets[scored]
    table, bias = network.get_output_layer(weights)
    return offsets + 1, ops.score_targets(tape, hidden, table, bias, windows.ids[offsets + 1])
