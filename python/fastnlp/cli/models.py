"""Commands that accept a model of any kind."""

from typing import Any

import click

import fastnlp

from . import common


@click.command()
@click.argument("model", required=False)
@common.json_option
def info(model: str | None, as_json: bool) -> None:
    """Describe MODEL and verify its checksum. Without MODEL, describe this installation.

    \b
      fastnlp info model
    """
    fields = fastnlp.info(model)
    if not as_json:
        fields.update(fields.pop("options", {}))
    common.print_fields(fields, as_json)


@click.command()
@click.argument("model")
@common.output_option
@click.option(
    "--format",
    help="The format to write: arpa or kenlm for a language model; tsv for counts; huggingface, "
    "tiktoken, subword-nmt or vocab.txt for a tokenizer; word2vec, word2vec-binary or glove for "
    "vectors; lexicon for an aligner; paths for clusters; json for a CRF; huggingface for BERT; "
    "fasttext for a fastText classifier; rules for a rule classifier; or fastnlp for any model.  "
    "[default: the first one listed for the model's kind]",
)
def export(model: str, output: str, format: str | None) -> None:
    """Write MODEL in another format, compressed if the name ends in .gz, .bz2, .xz or .zst.

    \b
      fastnlp export model -o model.arpa.gz
      fastnlp export model.arpa -o model --format fastnlp
    """
    common.check_output(output, [model])
    loaded_model = fastnlp.load(model)
    if format == "fastnlp":
        loaded_model.save(output)
    else:
        loaded_model.export(output, *([format] if format else []))


@click.command()
@click.argument("model")
@click.argument("files", nargs=-1)
@common.output_option
@common.label_option
@common.reading_options
def report(model: str, files: tuple[str, ...], output: str, **options: Any) -> None:
    """Write a self-contained web page about MODEL.

    The page shows Brown clusters, topics with their typical documents in FILES, or the results
    of a classifier on labeled FILES. It needs no network connection.

    \b
      fastnlp report clusters -o page.html
      fastnlp report topics posts.jsonl -o page.html
      fastnlp report sentiment test.csv -o page.html
    """
    corpus = common.make_corpus(files, options) if files else None
    common.check_output(output, [model, *(corpus.paths if corpus else [])])
    fastnlp.write_report(fastnlp.load(model), output, corpus, label=options["label"])
