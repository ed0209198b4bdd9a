"""The `Bert` class, and its classifier and tagger."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, Unpack

import numpy as np

from .... import _core
from ...._internal.arrays import FloatArray, Int64Array
from ...._internal.atomic_write import create_directory_atomically
from ...._internal.job import Job
from ...._internal.sources import (
    Source,
    as_text,
    read_records,
    resolve_corpus,
    resolve_training_corpus,
)
from ...._internal.typing import StrPath
from ...._internal.validation import validate_choice, validate_float, validate_int
from ....messages import Message, Parameter
from ....ragged import Ragged
from ....subword import Tokenizer
from ...autograd import (
    Batch,
    FrozenParameter,
    Precision,
    Tape,
    Tensor,
    Weights,
    get_sequence_indices,
    ops,
    should_quantize,
)
from ...training import Trainer, Training, choose_epoch_count, make_precision_metadata
from ..encoder import (
    Encoder,
    EncoderClassifier,
    EncoderInputs,
    EncoderTagger,
    FinetuningDefaults,
    Record,
)
from ..huggingface import HuggingFaceCheckpoint
from .checkpoint_reader import read_bert
from .checkpoint_writer import write_bert
from .network import BertNetwork
from .pairs import make_pair_inputs, split_pair
from .pretraining import PretrainingExamples, TokenMasker, make_pretraining_task


def _get_finetuning_rate(dim: int, is_frozen: bool) -> float:
    return 2e-3 if is_frozen else float(min(5e-4, 3e-5 * (768 / dim) ** 1.7))


def _make_network(
    layers: int | None, dim: int | None, heads: int | None, sequence_length: int | None
) -> BertNetwork:
    """Returns a new network with the defaults of `Bert.train`, and no vocabulary yet."""
    dim = 256 if dim is None else validate_int("dim", dim, 1)
    sequence_length = 128 if sequence_length is None else sequence_length
    return BertNetwork(
        dim=dim,
        layers=4 if layers is None else layers,
        sequence_length=sequence_length,
        family="bert",
        heads=max(dim // 64, 1) if heads is None else heads,
        inner=4 * dim,
        words=0,
        positions=sequence_length,
        segments=2,
    )


class Bert(Encoder, kind="bert"):
    """A bidirectional Transformer encoder. `load` opens a pre-trained checkpoint.

    Attributes:
        tokenizer: The subword tokenizer.

    Examples:
        >>> import fastnlp
        >>> texts = ["the cat sleeps", "a dog barks"] * 10
        >>> bert = fastnlp.Bert.train(texts, dim=16, layers=1, vocab_size=100, epochs=1)
        >>> bert.embed(["the dog", "a cat"]).shape
        (2, 16)
        >>> bert.finetune(texts, ["cat", "dog"] * 10).labels
        ['cat', 'dog']
    """

    _network_class = BertNetwork
    _text_model_class = Tokenizer
    _finetuning_defaults = FinetuningDefaults(
        freezes_all_layers=False,
        min_epochs=2,
        target_example_count=8000,
        get_learning_rate=_get_finetuning_rate,
        dropout=0.1,
    )
    # An exported model must give the same results in transformers.
    _inference_metadata: ClassVar = {"precision": "float32"}
    _network: BertNetwork

    def __init__(
        self,
        tokenizer: Tokenizer,
        network: BertNetwork,
        weights: Mapping[str, FloatArray],
        metadata: dict[str, Any],
    ) -> None:
        super().__init__(tokenizer, network, weights, metadata)
        self.tokenizer = tokenizer
        #: The ids of [CLS] and [SEP].
        self._boundary_ids = tokenizer.encode("")
        if len(self._boundary_ids) != 2 or tokenizer.vocab_size > network.words:
            raise _core.FormatError(
                "the tokenizer must add a token before and after a text, such as [CLS] and [SEP], "
                f"and have at most the network's {network.words:,} tokens"
            )

    @classmethod
    def load(
        cls,
        name: StrPath,
        *,
        revision: str | None = None,
        pairs: bool | str = False,
        truncate: bool = False,
        precision: Precision | None = None,
    ) -> Bert:
        """Loads a BERT, DistilBERT, RoBERTa or XLM-RoBERTa checkpoint of transformers.

        Args:
            name: A directory, or a name on the Hugging Face Hub, which needs the `hub` extra.
            revision: The branch, tag or commit on the Hub, or None for the default branch.
            pairs: Whether a record is two texts, as in `finetune`.
            truncate: Whether to read only the first window of a long text.
            precision: "float32", or "int16", which is faster. None uses int16 only in `embed` of a
                model with unit-length vectors, whose directions it preserves to five digits.

        Returns:
            A `BertClassifier` or a `BertTagger` if the checkpoint has such a head, and otherwise
            a `Bert`.

        Raises:
            ValueError: The checkpoint has an unsupported architecture, head, module or setting.
            FormatError: A weight is missing or has the wrong shape.
            OSError: A file is missing or cannot be downloaded.
        """
        precision_metadata = make_precision_metadata(precision)
        tokenizer, network, weights, metadata = read_bert(HuggingFaceCheckpoint(name, revision))
        network = dataclasses.replace(network, pairs=pairs, truncate=bool(truncate))
        model_class: type[Bert] = cls._classes_by_head[network.head]
        return model_class(tokenizer, network, weights, metadata | precision_metadata)

    @classmethod
    def train(
        cls,
        source: Source,
        *,
        base: Bert | None = None,
        layers: int | None = None,
        dim: int | None = None,
        heads: int | None = None,
        sequence_length: int | None = None,
        vocab_size: int | None = None,
        lowercase: bool | None = None,
        tokenizer: Tokenizer | None = None,
        masked: float = 0.15,
        next_sentence: bool = False,
        validation: Source | None = None,
        **training: Unpack[Training],
    ) -> Bert:
        """Pre-trains a masked language model on unlabeled text, which is held in memory.

        Args:
            source: The corpus, with one sentence or document per record. A `str` is a path.
            base: A model whose pre-training is continued, or None. It determines the options from
                `layers` to `tokenizer`, which must then be None.
            layers: The number of Transformer blocks. None is 4.
            dim: The size of the hidden states. None is 256.
            heads: The number of attention heads. None is one for every 64 of `dim`.
            sequence_length: The number of tokens in a window, from 8 to 8,192. None is 128.
            vocab_size: The size of the new WordPiece vocabulary. None is 30,000.
            lowercase: Whether the new tokenizer lowercases text. None is True.
            tokenizer: A tokenizer to use instead of training one, or None. It needs boundary
                tokens and a mask token.
            masked: The fraction of the tokens to predict, above 0 and at most 1.
            next_sentence: Whether to also predict if one record follows another. An empty record
                then ends a document.
            validation: A corpus for early stopping, or None. The epoch with the lowest loss on it
                is kept.
            **training: The options in `Training`. By default, 1 to 40 epochs process about twenty
                million tokens, or with `base` there is one epoch.

        Returns:
            The pre-trained encoder.

        Raises:
            ValueError: An option is invalid, a corpus is empty, the network does not fit in
                `memory`, the checkpoint belongs to another run, or training diverges.
        """
        trainer = Trainer(training)
        job = trainer.job
        masked = validate_float("masked", masked, max_value=1)
        if base is None:
            network = _make_network(layers, dim, heads, sequence_length)
        else:
            base_options = {
                "layers": layers,
                "dim": dim,
                "heads": heads,
                "sequence_length": sequence_length,
                "vocab_size": vocab_size,
                "lowercase": lowercase,
                "tokenizer": tokenizer,
            }
            for name, value in base_options.items():
                if value is not None:
                    reason = Message(t"{Parameter('base')} has its own network and tokenizer")
                    raise ValueError(Message(t"{reason}; omit {Parameter(name)}"))
            network, tokenizer = base._network, base.tokenizer
        if next_sentence and network.family != "bert":
            raise ValueError(
                Message(t"{network.family} does not support {Parameter('next_sentence')}")
            )
        records = read_records(resolve_training_corpus(source), job)
        tokenizer = tokenizer or Tokenizer.train(
            iter(records),
            model="wordpiece",
            vocab_size=30_000 if vocab_size is None else vocab_size,
            lowercase=lowercase is None or lowercase,
            threads=job.threads,
        )
        network = dataclasses.replace(
            network,
            head=None,
            labels=[],
            pairs=False,
            extras=["masked", "pooler", "next"] if next_sentence else ["masked"],
            words=network.words or tokenizer.vocab_size,
        )
        # The constructor validates the tokenizer.
        _, mask_id = Bert(tokenizer, network, {}, {})._find_mask_token()
        is_regular = np.arange(network.words) < tokenizer.vocab_size
        is_regular[list(tokenizer.special_tokens.values())] = False
        masker = TokenMasker(masked, mask_id, is_regular)

        def make_examples(records: Sequence[Record]) -> PretrainingExamples:
            rows = tokenizer.encode(iter(records), threads=job.threads, progress=False)
            return PretrainingExamples(network, rows, masker, bool(next_sentence))

        examples = make_examples(records)
        held_out = None
        if validation is not None:
            held_out = make_examples(read_records(resolve_corpus(validation), job))
        token_count = int(examples.lengths.sum())
        if base is None:
            default_epochs = choose_epoch_count(token_count, 2e7, 40)
            learning_rate = min(2e-3, 0.25 / network.dim)
        else:
            default_epochs = 1
            learning_rate = _get_finetuning_rate(network.dim, is_frozen=False)
        epochs = trainer.overrides.get("epochs", default_epochs)
        weights, metadata = trainer.fit(
            make_pretraining_task(examples, held_out, base.weights if base else {}, job),
            epochs=epochs,
            learning_rate=learning_rate,
            batch_size=max(1, 2048 * len(examples.lengths) // token_count),
            weight_decay=0.01,
            dropout=0.1 if epochs > 4 or base is not None else 0.0,
        )
        metadata |= {"masked": masked} | cls._inference_metadata
        return Bert(tokenizer, network, weights, metadata)

    def tokenize(self, text: str) -> list[str]:
        """Splits a text as the model does.

        Args:
            text: One text.

        Returns:
            The subword tokens, with the boundary tokens, such as [CLS] and [SEP].
        """
        ids = self._encode_records([text], Job(1, False), truncate=False)[0]
        return [self.tokenizer.vocabulary[id] for id in ids.tolist()]

    def fill(self, text: str, k: int = 5) -> list[list[tuple[str, float]]]:
        """Predicts masked tokens.

        Args:
            text: A text with one or more occurrences of [MASK].
            k: The number of candidates for each mask.

        Returns:
            For each mask, the `k` most probable tokens with their probabilities.

        Raises:
            ValueError: `text` has no [MASK], or the model has no masked language model head.
        """
        network = self._network
        mask_token, mask_id = self._find_mask_token()
        if "masked" not in network.extras:
            raise ValueError("this model has no head that predicts masked words")
        rows = self.tokenizer.encode([text.replace("[MASK]", mask_token)], parse_special=True)
        if mask_id not in rows.values:
            raise ValueError("the text has no [MASK]")
        inputs = EncoderInputs.from_rows(
            rows, network.sequence_length, network.sequence_length // 8
        )
        mask_offsets = inputs.token_offsets.values[rows.values == mask_id]
        hidden = Tensor(self._encode_tokens(inputs, mask_offsets, Job(progress=False)))
        features = network.apply_mlm_transform(Tape(), self._weights, hidden)
        # The embedding table may be padded beyond the tokenizer's vocabulary.
        table = Tensor(self._weights["embedding"].data[: self.tokenizer.vocab_size])
        bias = Tensor(self._weights["embedding.bias"].data[: self.tokenizer.vocab_size])
        top = ops.predict_top_k(Tape(), features, table, bias, validate_int("k", k, 1))
        return [
            [
                (self.tokenizer.decode([id]).strip(), probability)
                for id, probability in zip(ids, probabilities, strict=True)
            ]
            for ids, probabilities in zip(
                top.ids.tolist(), np.exp(top.log_probs).tolist(), strict=True
            )
        ]

    def export(self, path: StrPath, format: Literal["huggingface"] = "huggingface") -> None:
        """Atomically writes a directory that transformers and sentence-transformers can load.

        Args:
            path: A directory that does not exist or is empty.
            format: "huggingface".

        Raises:
            FileExistsError: `path` exists and is not an empty directory.
        """
        validate_choice("format", format, ("huggingface",))
        with create_directory_atomically(Path(path)) as directory:
            is_multi_label = bool(self._metadata.get("independent"))
            write_bert(directory, self.tokenizer, self._network, self.weights, is_multi_label)

    @functools.cached_property
    def _special_ids(self) -> dict[str, int]:
        return self.tokenizer.special_tokens

    def _find_mask_token(self) -> tuple[str, int]:
        for token in ("[MASK]", "<mask>"):
            if token in self._special_ids:
                return token, self._special_ids[token]
        raise ValueError("the tokenizer has no [MASK] or <mask> token")

    def _encode_records(
        self, records: Sequence[Record], job: Job, truncate: bool
    ) -> Ragged[np.uint32]:
        return self.tokenizer.encode(
            list(map(as_text, records)),
            max_length=self._network.sequence_length if truncate else None,
            threads=job.threads,
            progress=False,
        )

    def _make_inputs(
        self,
        records: Sequence[Record],
        job: Job,
        truncate: bool | None = None,
        overlap: bool = False,
    ) -> EncoderInputs:
        network = self._network
        length = network.sequence_length
        if truncate is None:
            truncate = network.truncate
        if overlap:
            rows = self._encode_records(records, job, truncate=False)
            return EncoderInputs.from_rows(rows, length, length // 8)
        if network.pairs:
            pairs = list(map(split_pair, records))
            first_rows, second_rows = (
                self._encode_records([pair[side] for pair in pairs], job, truncate=False).tolist()
                for side in (0, 1)
            )
            return make_pair_inputs(network, first_rows, second_rows, self._boundary_ids, truncate)
        return EncoderInputs.from_rows(self._encode_records(records, job, truncate), length)

    def _make_word_inputs(
        self, sentences: Sequence[Sequence[str]], job: Job
    ) -> tuple[EncoderInputs, Int64Array]:
        cls_id, sep_id = self._boundary_ids
        words = [f" {word}" for sentence in sentences for word in sentence]
        subwords = self.tokenizer.encode(words, add_special_tokens=False, threads=1, progress=False)
        # A word whose characters the tokenizer removes still needs a token.
        unknown_id = self._special_ids.get("[UNK]", self._special_ids.get("<unk>", sep_id))
        ids = np.insert(subwords.values, subwords.offsets[:-1][subwords.lengths == 0], unknown_id)
        word_counts = np.array([len(sentence) for sentence in sentences], np.int64)
        word_starts = np.concatenate([[0], subwords.lengths.clip(1).cumsum()])
        lengths = np.diff(word_starts[np.concatenate([[0], word_counts.cumsum()])])
        batch = Batch(ids, lengths).prepend_token(cls_id).append_token(sep_id)
        length = self._network.sequence_length
        inputs = EncoderInputs.from_rows(Ragged.from_lengths(*batch), length, length // 8)
        # A word is preceded by two boundary tokens per earlier sentence, and one in its own.
        first_tokens = word_starts[:-1] + 2 * get_sequence_indices(word_counts) + 1
        return inputs, inputs.token_offsets.values[first_tokens]

    @functools.cached_property
    def _embedding_weights(self) -> Weights:
        """The weights of `embed`, which are quantized by default if its vectors are normalized."""
        has_precision = "precision" in self._metadata
        if has_precision or not self._network.normalize or not should_quantize("int16"):
            return self._weights
        return {name: FrozenParameter(tensor.data, True) for name, tensor in self._weights.items()}

    def _postprocess_embeddings(self, embeddings: FloatArray) -> FloatArray:
        if self._network.normalize:
            embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True).clip(1e-12)
        return embeddings


class BertClassifier(Bert, EncoderClassifier, kind="bert-classifier"):
    """A `Bert` encoder that is also a `Classifier`. `Bert.finetune` and `Bert.load` create it."""


class BertTagger(Bert, EncoderTagger, kind="bert-tagger"):
    """A `Bert` encoder that is also a `Tagger`. `Bert.finetune` and `Bert.load` create it."""


Bert._classes_by_head = {None: Bert, "texts": BertClassifier, "words": BertTagger}
