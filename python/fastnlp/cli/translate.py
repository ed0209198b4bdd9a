"""`fastnlp translate`: machine translation."""

import dataclasses
from typing import Any

import click

import fastnlp

from . import common, neural
from .align import with_bitext

_search_options = common.combine_options(
    click.option(
        "--beam",
        type=int,
        help="The number of hypotheses; 1 is greedy search.  [default: 5; noisy-channel 200]",
    ),
    click.option(
        "--distortion-limit",
        type=int,
        help="The maximum jump in source words (noisy-channel).  [default: 6]",
    ),
    click.option(
        "--length-penalty",
        type=float,
        help="Higher values favor longer translations (neural models).  [default: 1]",
    ),
    common.job_options,
)


@click.group()
def translate() -> None:
    """Machine translation.

    BITEXT has `source ||| target` or two tab-separated fields on each line, or it is the source
    text and TARGET is its translation.
    """


@translate.command()
@common.output_option
@click.option(
    "--architecture",
    type=click.Choice(["transformer", "lstm", "gru", "rnn", "noisy-channel"]),
    help="The kind of model.  [default: transformer]",
)
@click.option(
    "--attention",
    type=click.Choice(["dot", "additive", "none"]),
    help="The attention of a recurrent model.  [default: dot]",
)
@click.option(
    "--layers",
    type=int,
    help="The layers of the encoder, and of the decoder.  [default: 3 for transformer, or 1]",
)
@click.option("--dim", type=int, help="The hidden size.  [default: 256]")
@click.option(
    "--heads", type=int, help="The number of attention heads.  [default: 4 for transformer, or 1]"
)
@click.option(
    "--vocab-size", type=int, help="The size of the joint BPE vocabulary.  [default: 6000]"
)
@click.option(
    "--tokenizer", metavar="FILE", help="A subword tokenizer to use instead of a new BPE."
)
@click.option(
    "--sequence-length",
    type=int,
    help="Pairs with more tokens on a side are excluded.  [default: 256]",
)
@click.option(
    "--label-smoothing", type=float, help="The weight of label smoothing.  [default: 0.1]"
)
@click.option(
    "--validation",
    metavar="FILE",
    multiple=True,
    help="A bitext for selecting the best epoch or weights. Repeat it for two files.",
)
@click.option(
    "--aligner",
    metavar="FILE",
    help="A saved aligner (noisy-channel).  [default: trained on the bitext]",
)
@click.option(
    "--lm",
    metavar="FILE",
    help="A saved n-gram model (noisy-channel).  [default: trained on the targets]",
)
@click.option(
    "--phrase-length", type=int, help="The maximum words per phrase (noisy-channel).  [default: 5]"
)
@click.option("--lowercase", is_flag=True, default=None, help="Lowercase the text (noisy-channel).")
@neural.training_options
@common.memory_option
@common.job_options
@with_bitext
def train(bitext: fastnlp.Bitext, output: str, validation: tuple[str, ...], **options: Any) -> None:
    """Train a translator on a bitext.

    \b
      fastnlp translate train train.de train.en -o de-en
      fastnlp translate train train.tsv --validation dev.tsv --checkpoint run -o model
      fastnlp translate train train.tsv --architecture noisy-channel --validation dev.tsv -o model
    """
    if len(validation) > 2:
        raise click.UsageError(f"--validation takes one or two files, not {len(validation)}")
    options = common.drop_unset_options(options)
    model_kinds = {"tokenizer": "Tokenizer", "aligner": "Aligner", "lm": "LanguageModel"}
    neural.check_outputs(
        output, options, [*bitext.paths, *validation, *map(options.get, model_kinds)]
    )
    if is_neural := options.get("architecture") != "noisy-channel":
        unsupported = options.keys() & {"aligner", "lm", "phrase_length", "lowercase"}
    else:
        del options["architecture"]
        unsupported = {*common.find_unsupported_options(options, fastnlp.NoisyChannel.train)}
    common.reject_options(unsupported, "this --architecture")
    options |= {
        name: common.load_model(options[name], kind)
        for name, kind in model_kinds.items()
        if name in options
    }
    if validation:
        options["validation"] = _open_validation_bitext(validation)
    (fastnlp.Seq2Seq if is_neural else fastnlp.NoisyChannel).train(bitext, **options).save(output)


def _open_validation_bitext(paths: tuple[str, ...]) -> fastnlp.Bitext:
    """Opens `paths` with the reading options of the command's training bitext."""
    read_options = click.get_current_context().params
    columns = read_options["columns"] if len(paths) == 1 else None
    return fastnlp.Bitext(
        *paths, columns=columns, encoding=read_options["encoding"], errors=read_options["errors"]
    )


def _load_translator(path: str, options: dict[str, Any]) -> Any:
    model = common.load_model(path, "Translator")
    unsupported_option = (
        "length_penalty" if isinstance(model, fastnlp.NoisyChannel) else "distortion_limit"
    )
    common.reject_options(
        common.drop_unset_options(options).keys() & {unsupported_option},
        f"a {type(model).__name__}",
    )
    return model


@translate.command()
@click.argument("model")
@_search_options
@common.with_corpus
def apply(model: str, corpus: fastnlp.Corpus, **options: Any) -> None:
    """Print a line with the translation of each record of FILES.

    \b
      fastnlp translate apply de-en test.de > test.en
    """
    _load_translator(model, options).stream(
        corpus,
        lambda lines: click.echo("\n".join(lines), color=True),
        **common.drop_unset_options(options),
    )


@translate.command()
@click.argument("model")
@click.option(
    "--tokenize",
    type=click.Choice(["13a", "intl", "char", "zh", "none"]),
    help="How BLEU splits words.  [default: 13a]",
)
@common.json_option
@_search_options
@with_bitext
def evaluate(model: str, bitext: fastnlp.Bitext, as_json: bool, **options: Any) -> None:
    """Print MODEL's BLEU and chrF on a bitext.

    \b
      fastnlp translate evaluate de-en test.de test.en
    """
    scores = _load_translator(model, options).evaluate(bitext, **common.drop_unset_options(options))
    common.print_fields(dataclasses.asdict(scores), as_json)
