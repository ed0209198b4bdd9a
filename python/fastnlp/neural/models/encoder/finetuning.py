"""Trains an encoder with a new head. Each window of a long text gets the text's label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .... import _core
from ...._internal.arrays import FloatArray, Int64Array
from ...._internal.job import Job
from ...._internal.labels import resolve_labeled_corpus
from ....messages import Message, Parameter
from ....ragged import Ragged
from ....tag import read_tagged_words
from ...autograd import IdArray, Tape, Weights
from ...layers import Layers, WeightShapes
from ...training import ScoreBatch, Trainer, TrainingTask, choose_epoch_count, make_validator
from .base import EncoderBase
from .inputs import EncoderInputs, Record, iter_labeled_batches, select_outputs
from .network import HeadType


@dataclass(frozen=True)
class LabeledExamples:
    """A data set for fine-tuning."""

    head: HeadType
    inputs: EncoderInputs
    labels: Sequence[str]
    #: The index in `labels` of each window's label, or in tagging of each word's tag.
    label_ids: Int64Array
    #: In tagging, the index in `label_ids` of each token that represents a word, and otherwise -1.
    output_map: Ragged[np.int64] | None = None
    #: In tagging, the columns that the model reads from files.
    layout: object = None


def read_classification_examples(
    model: EncoderBase, source: Any, labels: Iterable[Any] | None, job: Job, label: str | int | None
) -> LabeledExamples:
    """Reads texts with `labels`, or with the labels in the file's column `label`."""
    sources, explicit_labels = resolve_labeled_corpus(source, labels, label)
    records: list[Record] = []
    file_labels: list[str | None] = []
    for batch_records, batch_labels in iter_labeled_batches(sources, model._network.pairs, job):
        records += batch_records
        file_labels += batch_labels
    if explicit_labels is not None and len(explicit_labels) != len(records):
        raise ValueError(f"there are {len(records)} texts, but {len(explicit_labels)} labels")
    valid_indices = [index for index, name in enumerate(file_labels) if name is not None]
    record_labels = [(explicit_labels or file_labels)[index] for index in valid_indices]
    # Validation data may have only one label, which `encode_labels` would reject.
    if len(set(record_labels)) == 1:
        label_names, label_ids = [str(record_labels[0])], [0] * len(record_labels)
    else:
        encoded = _core.encode_labels(record_labels)
        label_names, label_ids = encoded["labels"], encoded["ids"]
    inputs = model._make_inputs([records[index] for index in valid_indices], job)
    return LabeledExamples("texts", inputs, label_names, np.array(label_ids)[inputs.record_indices])


def read_tagging_examples(
    model: EncoderBase, source: Any, tags: Iterable[Any] | None, job: Job, **column_options: Any
) -> LabeledExamples:
    """Reads tagged sentences. `column_options` are passed to `read_tagged_words`."""
    tagged = read_tagged_words(source, tags, job, **column_options)
    inputs, word_offsets = model._make_word_inputs([words for words in tagged.words if words], job)
    output_map = inputs.make_output_map(word_offsets)
    return LabeledExamples(
        "words", inputs, tagged.labels, np.array(tagged.label_ids), output_map, tagged.layout
    )


def finetune_encoder(
    model: EncoderBase,
    trainer: Trainer,
    examples: LabeledExamples,
    held_out: LabeledExamples | None,
    frozen_layers: int | None,
) -> Any:
    """Returns a classifier or a tagger of `model`'s family, trained on `examples`."""
    network = model._network.with_head(examples.head, examples.labels)
    shapes = network.get_shapes()
    prefixes = () if frozen_layers is None else network.get_frozen_prefixes(frozen_layers)
    frozen = {name: model._weights[name] for name in shapes if name.startswith(prefixes)}
    trainable_shapes = {name: shape for name, shape in shapes.items() if name not in frozen}

    def initialize_weights(seed: int) -> dict[str, FloatArray]:
        new_shapes = WeightShapes(
            (name, shape)
            for name, shape in trainable_shapes.items()
            if name not in model._weights or "labels" in name
        )
        pretrained = {
            name: model._weights[name].data for name in trainable_shapes if name not in new_shapes
        }
        return pretrained | new_shapes.initialize_weights(seed)

    def make_scorer(data: LabeledExamples) -> ScoreBatch:
        # A label that is absent from the training data becomes -1, and is excluded from the loss.
        training_ids = {name: index for index, name in enumerate(examples.labels)}
        targets = np.array([training_ids.get(name, -1) for name in data.labels])[data.label_ids]
        if targets.max() < 0:
            raise ValueError(
                Message(
                    t"the {Parameter('validation')} data has none of the training data's labels"
                )
            )

        def score_batch(tape: Tape, weights: Weights, window_indices: Int64Array) -> FloatArray:
            output_rows, target_indices = None, window_indices
            if data.output_map is not None:
                output_rows, target_indices = select_outputs(data.output_map, window_indices)
            if not len(target_indices):
                return np.empty(0, np.float32)
            features = network.compute_head_features(
                tape,
                frozen | dict(weights),
                data.inputs,
                window_indices,
                output_rows,
                frozen_layers,
            )
            target_ids: IdArray = targets[target_indices].clip(0).astype(np.uint32)
            log_probs = Layers(tape, weights).score_targets(features, "labels", target_ids)
            return log_probs[targets[target_indices] >= 0]

        return score_batch

    fingerprint_parts = [network, frozen_layers, examples.inputs.windows.values, examples.label_ids]
    validator = None
    if held_out is not None:
        validator = make_validator(
            make_scorer(held_out), held_out.inputs.windows.lengths, trainer.job
        )
        fingerprint_parts += [held_out.inputs.windows.values, held_out.label_ids]
    if trainer.checkpoint_path:
        fingerprint_parts += [np.ascontiguousarray(tensor.data) for tensor in frozen.values()]
    task = TrainingTask(
        shapes=trainable_shapes,
        initialize_weights=initialize_weights,
        lengths=examples.inputs.windows.lengths,
        prediction_count=len(examples.label_ids),
        score_batch=make_scorer(examples),
        compute_validation_loss=validator,
        fingerprint_parts=fingerprint_parts,
        activations_per_token=network.layers * network.output_size,
        sort_by_length=False,
    )
    defaults = model._finetuning_defaults
    epochs = choose_epoch_count(len(task.lengths), defaults.target_example_count, 10)
    weights, metadata = trainer.fit(
        task,
        epochs=max(defaults.min_epochs, epochs),
        learning_rate=defaults.get_learning_rate(network.dim, frozen_layers == network.layers),
        dropout=defaults.dropout,
        weight_decay=0.01,
    )
    weights |= {name: tensor.data for name, tensor in frozen.items()}
    metadata |= {"freeze": frozen_layers, "layout": examples.layout} | model._inference_metadata
    return model._classes_by_head[network.head](model._text_model, network, weights, metadata)
