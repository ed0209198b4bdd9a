"""The training options of neural models, and the neural branch of `fastnlp lm train`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import click

import fastnlp

from . import common


class _OptionSpec(NamedTuple):
    type: Any
    help: str


_TRAINING_OPTIONS = {
    "epochs": _OptionSpec(
        int, "The number of passes over the data.  [default: depends on the size of the data]"
    ),
    "batch_size": _OptionSpec(
        int, "The mean number of sequences in a batch.  [default: depends on the model]"
    ),
    "learning_rate": _OptionSpec(float, "The peak learning rate.  [default: depends on the model]"),
    "dropout": _OptionSpec(float, "The dropout rate.  [default: depends on the model]"),
    "precision": _OptionSpec(
        click.Choice(["int16", "float32"]),
        "The number format of matrix products.  [default: int16]",
    ),
    "checkpoint": _OptionSpec(
        click.Path(), "Save the run in this file, and resume from it if it exists."
    ),
    "seed": _OptionSpec(
        int, "The seed of the initial weights, the batch order and dropout.  [default: 0]"
    ),
}
_VALIDATION_OPTIONS = {
    "validation": _OptionSpec(click.Path(), "Keep the epoch with the lowest loss on this file.")
}
_NEURAL_LM_OPTIONS = {
    "architecture": _OptionSpec(
        str, "Train a neural model: lstm, gru, rnn, transformer, feed-forward or log-bilinear."
    ),
    "layers": _OptionSpec(
        int, "The number of layers.  [default: 2 for lstm and gru, 4 for transformer, otherwise 1]"
    ),
    "dim": _OptionSpec(int, "The size of the embeddings and hidden states.  [default: 256]"),
    "heads": _OptionSpec(int, "The number of attention heads of a transformer.  [default: 4]"),
    "window": _OptionSpec(
        int, "The number of context tokens of a feed-forward or log-bilinear model.  [default: 4]"
    ),
    "vectors": _OptionSpec(click.Path(), "A file of word vectors that initialize the embeddings."),
    "sequence_length": _OptionSpec(
        int, "The number of tokens that the network reads at once.  [default: 64]"
    ),
    **_VALIDATION_OPTIONS,
    **_TRAINING_OPTIONS,
}
_NGRAM_OPTION_NAMES = (
    "order", "smoothing", "prune", "k", "discount", "alpha", "from_counts", "temp_dir",
)  # fmt: skip


def _make_options(specs: dict[str, _OptionSpec]) -> common.Decorator:
    return common.combine_options(
        *(
            click.option(common.format_flag(name), type=spec.type, help=spec.help)
            for name, spec in specs.items()
        )
    )


neural_lm_options = _make_options(_NEURAL_LM_OPTIONS)
training_options = _make_options(_TRAINING_OPTIONS)
validation_option = _make_options(_VALIDATION_OPTIONS)


def check_outputs(output: str, options: dict[str, Any], inputs: Iterable[Any]) -> None:
    """Raises an error if `output` cannot be written, or is an input or the checkpoint."""
    common.check_output(output, inputs)
    if "checkpoint" in options and Path(options["checkpoint"]).resolve() == Path(output).resolve():
        raise click.UsageError("--checkpoint and -o must be different files")


def resolve_validation_corpus(options: dict[str, Any], corpus: fastnlp.Corpus) -> list[Path]:
    """Replaces the validation path by a corpus that is read like `corpus`; returns its files."""
    if "validation" not in options:
        return []
    reading = {name: getattr(corpus, name) for name in ("field", "format", "encoding", "errors")}
    options["validation"] = held_out = fastnlp.Corpus(options["validation"], **reading)
    return held_out.paths


def pop_neural_options(options: dict[str, Any]) -> dict[str, Any]:
    """Removes the values of `neural_lm_options` from `options`, and returns those that are set."""
    values = common.drop_unset_options({name: options.pop(name) for name in _NEURAL_LM_OPTIONS})
    if values and "architecture" not in values:
        raise click.UsageError(f"{common.format_flag(next(iter(values)))} needs --architecture")
    return values


def train_neural_lm(corpus: fastnlp.Corpus, output: str, options: dict[str, Any]) -> None:
    """Trains and saves a `NeuralLM`. An option of n-gram models is a usage error."""
    common.reject_options(
        [*common.find_explicit_options(_NGRAM_OPTION_NAMES), *options.keys() & {"executor"}],
        "a neural model",
    )
    options = {name: value for name, value in options.items() if name not in _NGRAM_OPTION_NAMES}
    validation_paths = resolve_validation_corpus(options, corpus)
    check_outputs(output, options, [options.get("vectors"), *validation_paths])
    if "vectors" in options:
        options["vectors"] = common.load_model(options["vectors"], "WordVectors")
    fastnlp.NeuralLM.train(corpus, **options).save(output)
