"""The `Encoder` class."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, Literal, Unpack, overload

from .... import _core
from ...._internal.validation import get_choices, validate_choice, validate_int
from ....messages import Message, Parameter
from ....tag import Column, SentenceFormat
from ...training import Trainer, Training
from .base import EncoderBase
from .finetuning import (
    LabeledExamples,
    finetune_encoder,
    read_classification_examples,
    read_tagging_examples,
)
from .heads import EncoderClassifier, EncoderTagger

type FinetuningTask = Literal["classify", "tag"]


class Encoder(EncoderBase):
    """The base class of pre-trained text encoders, `Bert` and `Elmo`.

    In per-text methods a `str` is one text; pass a file as a `Path` or a `Corpus`. A text that is
    longer than the network's window is read in several windows.
    """

    @overload
    def finetune(
        self,
        source: Any,
        labels: Iterable[Any] | None = None,
        *,
        task: Literal["classify"] = "classify",
        freeze: int | Literal["auto"] | None = "auto",
        validation: Any = None,
        pairs: bool | str = False,
        truncate: bool = False,
        label: str | int | None = None,
        **training: Unpack[Training],
    ) -> EncoderClassifier: ...
    @overload
    def finetune(
        self,
        source: Any,
        labels: Iterable[Any] | None = None,
        *,
        task: Literal["tag"],
        freeze: int | Literal["auto"] | None = "auto",
        validation: Any = None,
        columns: Column | Sequence[Column] | None = None,
        target: Column | None = None,
        format: SentenceFormat | None = None,
        **training: Unpack[Training],
    ) -> EncoderTagger: ...
    def finetune(
        self,
        source: Any,
        labels: Iterable[Any] | None = None,
        *,
        task: FinetuningTask = "classify",
        freeze: int | Literal["auto"] | None = "auto",
        validation: Any = None,
        pairs: bool | str = False,
        truncate: bool = False,
        label: str | int | None = None,
        columns: Column | Sequence[Column] | None = None,
        target: Column | None = None,
        format: SentenceFormat | None = None,
        **training: Unpack[Training],
    ) -> EncoderClassifier | EncoderTagger:
        """Trains a copy of the encoder with a new head for classification or tagging.

        Args:
            source: The training data, in any form that classifiers or taggers accept.
            labels: The label of each text or the tags of each sentence, or None if `source`
                contains them.
            task: "classify" or "tag".
            freeze: The embeddings and this many layers are not trained. None trains everything.
                "auto" is None for BERT, and every layer for ELMo.
            validation: A file or a tuple (texts, labels) for early stopping, or None. The epoch
                with the lowest loss on it is kept.
            pairs: For classification, whether a record is two texts, in a tuple or separated by a
                tab. A `str` names the table column or JSON field of the second text.
            truncate: For classification, whether to read only the first window of a long text, in
                training and whenever the model is used.
            label: For classification, the column of the labels in a file. None is "label".
            columns: For tagging, the column of the words in a file. None detects it.
            target: For tagging, the column of the tags. None is the last, or UPOS in CoNLL-U.
            format: For tagging, "conll", "conllu" or "slash". None detects the format.
            **training: The options in `Training`.

        Returns:
            An encoder of the same family that is also a `Classifier` or a `Tagger`.

        Raises:
            ValueError: An option is invalid or does not apply to `task`, the data is empty or has
                only one class, or training fails as it can in `train`.
        """
        is_tagging = validate_choice("task", task, get_choices(FinetuningTask)) == "tag"
        tagging_options = {"columns": columns, "target": target, "format": format}
        classifying_options = {"pairs": pairs or None, "truncate": truncate or None, "label": label}
        inapplicable_options = classifying_options if is_tagging else tagging_options
        for name, value in inapplicable_options.items():
            if value is not None:
                raise ValueError(
                    Message(t"{Parameter(name)} does not apply to {Parameter('task', task)}")
                )
        layer_count = self._network.layers
        if freeze == "auto":
            freeze = layer_count if self._finetuning_defaults.freezes_all_layers else None
        frozen_layers = None if freeze is None else validate_int("freeze", freeze, 0, layer_count)
        network = dataclasses.replace(self._network, pairs=pairs, truncate=bool(truncate))
        encoder = self._classes_by_head[None](self._text_model, network, self.weights, {})
        trainer = Trainer(training)

        def read_examples(source: Any, labels: Iterable[Any] | None) -> LabeledExamples:
            if is_tagging:
                return read_tagging_examples(
                    encoder, source, labels, trainer.job, **tagging_options
                )
            return read_classification_examples(encoder, source, labels, trainer.job, label)

        examples = read_examples(source, labels)
        if not is_tagging:
            # This raises `ValueError` if there is only one label.
            _core.encode_labels(list(examples.labels))
        held_out = None
        if isinstance(validation, tuple):
            held_out = read_examples(validation[0], validation[1])
        elif validation is not None:
            held_out = read_examples(validation, None)
        finetuned: EncoderClassifier | EncoderTagger = finetune_encoder(
            encoder, trainer, examples, held_out, frozen_layers
        )
        return finetuned
