"""The `Elmo` class, and its classifier and tagger."""

import dataclasses
from collections.abc import Sequence
from typing import Literal, Unpack

import numpy as np

from ...._internal.arrays import FloatArray, Int64Array
from ...._internal.job import Job
from ...._internal.sources import (
    Source,
    as_text,
    read_records,
    read_texts,
    resolve_corpus,
    resolve_training_corpus,
)
from ...._internal.validation import get_choices, validate_choice
from ....lm import END, START, NgramLM
from ....ragged import Ragged, arange_rows
from ...autograd import Tape, Weights, ops
from ...layers import Layers
from ...training import Trainer, Training, TrainingTask, choose_epoch_count, make_validator
from ..encoder import (
    Encoder,
    EncoderClassifier,
    EncoderInputs,
    EncoderTagger,
    FinetuningDefaults,
    Record,
)
from .network import ElmoNetwork, make_elmo_inputs

type ElmoTokenizer = Literal["whitespace", "words"]


class _PretrainingExamples:
    """Windows in which each word is predicted from its left context and from its right context."""

    def __init__(self, network: ElmoNetwork, unigram: NgramLM, texts: list[str]) -> None:
        sentences = (
            [word for word in unigram.tokenize(text) if word not in ("<s>", "</s>")]
            for text in texts
        )
        self.inputs, words = make_elmo_inputs(sentences, network.sequence_length)
        self._network = network
        #: The id in the softmax's vocabulary of each id in `inputs`.
        self._target_ids = np.array(
            [START, END, *unigram._predictor.encode_record(words)], np.uint32
        )

    def score_batch(self, tape: Tape, weights: Weights, window_indices: Int64Array) -> FloatArray:
        states = self._network.compute_layer_states(tape, weights, self.inputs, window_indices)
        forward, backward = states[-1]
        batch = self.inputs.get_batch(window_indices)
        # Each two adjacent tokens give one prediction in each direction.
        right_rows = np.flatnonzero(arange_rows(batch.lengths))
        left_rows = right_rows - 1
        contexts = [ops.gather(tape, forward, left_rows), ops.gather(tape, backward, right_rows)]
        x = ops.concatenate(tape, contexts, axis=0)
        targets = self._target_ids[batch.ids[np.concatenate([right_rows, left_rows])]]
        return Layers(tape, weights).score_targets(x, "words", targets)


class Elmo(Encoder, kind="elmo"):
    """Contextual word vectors from forward and backward LSTM language models.

    A word's vector is the mean of the layers, or after fine-tuning the head's mix of them.

    Examples:
        >>> import fastnlp
        >>> elmo = fastnlp.Elmo.train(["the cat sleeps", "a dog barks"], dim=8, epochs=1)
        >>> elmo.token_vectors("an unseen word").shape
        (3, 16)
    """

    _network_class = ElmoNetwork
    _text_model_class = NgramLM
    _finetuning_defaults = FinetuningDefaults(
        freezes_all_layers=True,
        min_epochs=3,
        target_example_count=20_000,
        get_learning_rate=lambda dim, is_frozen: 3e-3 * min(1, 128 / dim),
        dropout=0.25,
    )
    _network: ElmoNetwork
    #: A unigram model, which splits text and holds the vocabulary that pre-training predicts.
    _text_model: NgramLM

    @classmethod
    def train(
        cls,
        source: Source,
        *,
        layers: int = 2,
        dim: int = 256,
        vocab_size: int = 8000,
        tokenizer: ElmoTokenizer = "whitespace",
        lowercase: bool = False,
        sequence_length: int = 128,
        validation: Source | None = None,
        **training: Unpack[Training],
    ) -> Elmo:
        """Pre-trains on unlabeled text, which is held in memory.

        Args:
            source: The corpus, with one sentence or document per record. A `str` is a path.
            layers: The number of LSTM layers in each direction.
            dim: The state size of each direction. The model's vectors have twice this size.
            vocab_size: The number of words that are predicted. Every word is read from its bytes.
            tokenizer: "whitespace" or "words".
            lowercase: Whether to lowercase text, in training and whenever the model is used.
            sequence_length: The number of tokens in a window, from 8 to 8,192.
            validation: A corpus for early stopping, or None. The epoch with the lowest loss on it
                is kept.
            **training: The options in `Training`. By default, 1 to 10 epochs process about five
                million tokens.

        Returns:
            The pre-trained encoder.

        Raises:
            ValueError: An option is invalid, a corpus is empty, the network does not fit in
                `memory`, the checkpoint belongs to another run, or training diverges.
        """
        trainer = Trainer(training)
        job = trainer.job
        network = ElmoNetwork(dim=dim, layers=layers, sequence_length=sequence_length, words=0)
        texts = [*map(as_text, read_records(resolve_training_corpus(source), job))]
        unigram = NgramLM.train(
            iter(texts),
            order=1,
            smoothing="add-k",
            vocab_size=vocab_size,
            tokenizer=validate_choice("tokenizer", tokenizer, get_choices(ElmoTokenizer)),
            lowercase=lowercase,
            threads=job.threads,
        )
        network = dataclasses.replace(network, words=len(unigram.vocabulary))
        examples = _PretrainingExamples(network, unigram, texts)
        validator = None
        validation_texts = []
        if validation is not None:
            validation_texts = read_texts(resolve_corpus(validation), job)
            held_out = _PretrainingExamples(network, unigram, validation_texts)
            validator = make_validator(held_out.score_batch, held_out.inputs.windows.lengths, job)
        probabilities = unigram._compute_distribution([], False).clip(1e-30)
        # The backward model predicts <s> as often as the forward model predicts </s>.
        probabilities[START] = probabilities[END]
        output_bias = {"words.bias": np.log(probabilities)}
        shapes = network.get_shapes()
        windows, word_bytes = examples.inputs.windows, examples.inputs.word_bytes
        assert word_bytes is not None
        token_count = len(windows.values)
        task = TrainingTask(
            shapes=shapes,
            initialize_weights=lambda seed: shapes.initialize_weights(seed) | output_bias,
            lengths=windows.lengths,
            prediction_count=2 * (token_count - len(windows)),
            score_batch=examples.score_batch,
            compute_validation_loss=validator,
            fingerprint_parts=[network, windows.values, word_bytes.values, validation_texts],
            activations_per_token=2 * network.layers * network.dim,
        )
        epochs = trainer.overrides.get("epochs", choose_epoch_count(token_count, 5e6, 10))
        result = trainer.fit(
            task,
            epochs=epochs,
            learning_rate=4e-3 * min(1, 192 / network.dim),
            dropout=min(0.05 * (epochs - 1), 0.2),
            batch_size=64,
        )
        return Elmo(unigram, network, result.weights, result.metadata)

    def tokenize(self, text: str) -> list[str]:
        """Splits a text as the model does.

        Args:
            text: One text.

        Returns:
            The words, without boundary tokens.
        """
        return self._text_model.tokenize(text)

    def _make_inputs(
        self,
        records: Sequence[Record],
        job: Job,
        truncate: bool | None = None,
        overlap: bool = False,
    ) -> EncoderInputs:
        length = self._network.sequence_length
        if truncate is None:
            truncate = self._network.truncate
        max_words = length - 2 if truncate and not overlap else None
        sentences = (self._text_model.tokenize(record)[:max_words] for record in records)
        return make_elmo_inputs(sentences, length, length // 8 if overlap else 0)[0]

    def _make_word_inputs(
        self, sentences: Sequence[Sequence[str]], job: Job
    ) -> tuple[EncoderInputs, Int64Array]:
        length = self._network.sequence_length
        _, lowercase = self._text_model._get_preprocessing()
        normalized = (
            [word.lower() for word in words] if lowercase else words for words in sentences
        )
        inputs = make_elmo_inputs(normalized, length, length // 8)[0]
        return inputs, self._select_visible_tokens(inputs.token_offsets).values

    def _select_visible_tokens(self, token_offsets: Ragged[np.int64]) -> Ragged[np.int64]:
        boundaries = np.concatenate([token_offsets.offsets[:-1], token_offsets.offsets[1:] - 1])
        return Ragged.from_lengths(
            np.delete(token_offsets.values, boundaries), token_offsets.lengths - 2
        )


class ElmoClassifier(Elmo, EncoderClassifier, kind="elmo-classifier"):
    """An `Elmo` encoder that is also a `Classifier`. `Elmo.finetune` creates it."""


class ElmoTagger(Elmo, EncoderTagger, kind="elmo-tagger"):
    """An `Elmo` encoder that is also a `Tagger`. `Elmo.finetune` creates it."""


Elmo._classes_by_head = {None: Elmo, "texts": ElmoClassifier, "words": ElmoTagger}
