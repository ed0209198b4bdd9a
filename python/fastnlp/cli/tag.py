"""`fastnlp tag`: sequence labeling."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import click

import fastnlp

from . import common


def _parse_column(text: str) -> int | str:
    """Returns a column's index if `text` is an integer, which may be negative, or else its name."""
    return int(text) if text.removeprefix("-").isdecimal() else text


def _parse_target(_context: object, _option: object, text: str | None) -> int | str | None:
    return None if text is None else _parse_column(text)


def _parse_columns(_context: object, _option: object, text: str | None) -> list[int | str] | None:
    return [_parse_column(name.strip()) for name in text.split(",")] if text else None


def _read_templates(path: str) -> list[str]:
    """Reads one template per line. `#` starts a comment."""
    lines = map(str, fastnlp.Corpus(Path(path), format="lines"))
    return list(filter(None, (line.partition("#")[0].strip() for line in lines)))


column_options = common.combine_options(
    click.option(
        "--columns",
        metavar="A,B",
        callback=_parse_columns,
        help="The input columns, starting with the word, by name or zero-based index.  "
        "[default: the word]",
    ),
    click.option(
        "--target",
        metavar="COLUMN",
        callback=_parse_target,
        help="The column of the tags.  [default: the last column, or upos]",
    ),
)

decoding_option = click.option(
    "--decoding",
    type=click.Choice(["viterbi", "posterior"]),
    default="viterbi",
    show_default=True,
    help="Select the most probable tag sequence, or each token's most probable tag.",
)


def with_sentences(command: common.Command) -> common.Command:
    """Adds FILES and the options for reading them, and passes them to `command` as `corpus`."""

    @functools.wraps(command)
    def wrapper(files: tuple[str, ...], **options: Any) -> None:
        corpus_options = {name: options.pop(name) for name in ("field", "encoding", "errors")}
        command(corpus=fastnlp.Corpus(files, **corpus_options), **options)

    return common.combine_options(
        click.argument("files", nargs=-1, required=True),
        column_options,
        click.option(
            "--input-format",
            "format",
            type=click.Choice(["conll", "conllu", "slash", "text"]),
            help="The format of FILES; slash is word/TAG.  [default: detected from the content]",
        ),
        click.option("--field", help="The field or column that has the text, in JSONL or a table."),
        common.decoding_options,
    )(wrapper)


@click.group()
def tag() -> None:
    """Sequence labeling with CRFs and HMMs. FILES are CoNLL, CoNLL-U, word/TAG or plain text."""


@tag.command()
@common.output_option
@click.option("--model", type=click.Choice(["crf", "hmm"]), help="The model type.  [default: crf]")
@click.option("--unsupervised", is_flag=True, help="Train an HMM on plain text with Baum-Welch.")
@click.option("--base", metavar="MODEL", help="Initialize training from this model.")
@click.option(
    "--iterations",
    type=int,
    help="The number of iterations.  [default: at most 1000 for lbfgs, otherwise 10]",
)
@click.option("--clusters", metavar="FILE", help="CRF: Brown clusters to use as features.")
@click.option("--templates", metavar="FILE", help="CRF: a file with one feature template per line.")
@click.option(
    "--algorithm",
    type=click.Choice(["lbfgs", "perceptron"]),
    help="CRF: the training algorithm.  [default: lbfgs]",
)
@click.option("--l1", type=float, help="CRF: the L1 regularization coefficient.  [default: 0]")
@click.option("--l2", type=float, help="CRF: the L2 regularization coefficient.  [default: 0.2]")
@click.option(
    "--tolerance",
    type=float,
    help="CRF: stop when ten iterations lower the loss by less than this fraction.  "
    "[default: 0.01]",
)
@click.option(
    "--min-count", type=int, help="CRF: drop features with fewer occurrences.  [default: 1]"
)
@click.option(
    "--full-count",
    type=int,
    help="CRF: a feature with this many occurrences gets a weight for every tag; 0 disables "
    "this.  [default: 20]",
)
@click.option(
    "--smoothing",
    type=float,
    help="HMM: the pseudocount of each word and of each state's transitions.  [default: 0.2]",
)
@click.option("--states", type=int, help="Unsupervised: the number of states.  [default: 45]")
@click.option(
    "--prior",
    type=float,
    help="Unsupervised: the weight of the initial model's counts.  [default: 1]",
)
@click.option("--seed", type=int, help="The random seed.  [default: 0]")
@common.memory_option
@click.option("-v", "--verbose", is_flag=True, help="Print each iteration's loss or likelihood.")
@common.preprocessing_options
@common.job_options
@common.with_executor
@with_sentences
def train(
    corpus: fastnlp.Corpus,
    output: str,
    model: str | None,
    unsupervised: bool,
    verbose: bool,
    **options: Any,
) -> None:
    """Train a tagger on FILES.

    \b
      fastnlp tag train train.conllu -o pos
      fastnlp tag train train.conll --columns 0,1 -o chunker
      fastnlp tag train corpus.txt --unsupervised --states 12 -o states
    """
    common.check_output(
        output, [*corpus.paths, *map(options.get, ("templates", "clusters", "base"))]
    )
    if unsupervised and model == "crf":
        raise click.UsageError("--unsupervised trains an HMM, not a CRF")
    class_name = "HMM" if unsupervised or model == "hmm" else "CRF"
    model_class = getattr(fastnlp, class_name)
    train_model = model_class.train_unsupervised if unsupervised else model_class.train
    options = common.drop_unset_options(options)
    unsupported = common.find_unsupported_options(options, train_model)
    common.reject_options(
        (name.replace("format", "input_format") for name in unsupported),
        f"training the {class_name} {'without tags' if unsupervised else 'on tagged text'}",
    )
    if "base" in options:
        options["base"] = common.load_model(options["base"], class_name)
    if "clusters" in options:
        options["clusters"] = common.load_model(options["clusters"], "BrownClusters")
    if "templates" in options:
        options["templates"] = _read_templates(options["templates"])
    if options.get("full_count") == 0:
        options["full_count"] = None
    tagger = train_model(corpus, **options)
    if verbose:
        for value in tagger.history:
            click.echo(f"{value:.8g}", err=True)
    tagger.save(output)


@tag.command()
@click.argument("model")
@common.optional_output_option
@decoding_option
@common.job_options
@with_sentences
def apply(model: str, corpus: fastnlp.Corpus, output: str, **options: Any) -> None:
    """Write FILES with the tags that MODEL predicts.

    Text is written as word/TAG, CoNLL gains a column, and CoNLL-U has its target column filled.

    \b
      fastnlp tag apply pos new.conllu -o tagged.conllu
      echo "The dog barks" | fastnlp tag apply pos -
    """
    common.check_output(output, [model, *corpus.paths])
    common.load_model(model, "Tagger").tag_to(corpus, output, **options)


@tag.command()
@click.argument("model")
@click.option("--by-type", is_flag=True, help="Print a row for each span type, or for each tag.")
@common.json_option
@decoding_option
@common.job_options
@with_sentences
def evaluate(
    model: str, corpus: fastnlp.Corpus, by_type: bool, as_json: bool, **options: Any
) -> None:
    """Print MODEL's accuracy, precision, recall and F1 on tagged FILES.

    \b
      fastnlp tag evaluate chunker test.conll --by-type
    """
    fields = dataclasses.asdict(common.load_model(model, "Tagger").evaluate(corpus, **options))
    scores_by_type = fields.pop("by_type")
    if by_type:
        rows = ({"type": name} | scores._asdict() for name, scores in scores_by_type.items())
        common.print_rows(rows, as_json, header=True)
    else:
        common.print_fields(fields, as_json)


@tag.command()
@click.argument("model")
@click.option("-k", type=int, default=20, show_default=True, help="The number of weights to print.")
@click.option("--label", help="Print only the feature weights of this tag.")
@click.option("--transitions", is_flag=True, help="Print transition weights instead of features.")
@common.json_option
def show(model: str, k: int, label: str | None, transitions: bool, as_json: bool) -> None:
    """Print the weights of largest magnitude in a CRF.

    \b
      fastnlp tag show pos --label VERB
    """
    crf = common.load_model(model, "CRF")
    names = ("from", "to", "weight") if transitions else ("feature", "tag", "weight")
    rows = crf.top_transitions(k) if transitions else crf.top_features(k, label)
    common.print_rows((dict(zip(names, row, strict=True)) for row in rows), as_json)
