"""The `fastnlp bert` commands, for pre-trained encoders."""

import itertools
from pathlib import Path
from typing import Any

import click

import fastnlp

from . import common, neural, tag

#: The number of records that `embed` reads before it prints their vectors.
_PRINT_BATCH_SIZE = 4096


def _load_encoder(name: str, class_name: str = "Encoder") -> Any:
    """Loads the file or directory `name` if it exists, and otherwise a model on the Hub."""
    return common.load_model(name, class_name) if Path(name).exists() else fastnlp.Bert.load(name)


@click.group()
def bert() -> None:
    """Pre-train, fine-tune and run BERT and ELMo encoders.

    MODEL is a saved model, a transformers directory, or a name on the Hugging Face Hub. The
    commands of `fastnlp classify` and `fastnlp tag` run fine-tuned models.
    """


@bert.command()
@common.output_option
@click.option(
    "--architecture",
    type=click.Choice(["bert", "elmo"]),
    default="bert",
    show_default=True,
    help="The type of encoder.",
)
@click.option("--base", metavar="MODEL", help="For bert, continue pre-training this model.")
@click.option("--layers", type=int, help="The number of layers.  [default: 4; 2 for elmo]")
@click.option("--dim", type=int, help="The size of the hidden states.  [default: 256]")
@click.option(
    "--heads",
    type=int,
    help="For bert, the number of attention heads.  [default: one for every 64 of --dim]",
)
@click.option(
    "--sequence-length", type=int, help="The number of tokens in a window.  [default: 128]"
)
@click.option(
    "--vocab-size", type=int, help="The size of the vocabulary.  [default: 30000; 8000 for elmo]"
)
@click.option(
    "--lowercase/--no-lowercase",
    default=None,
    help="Convert text to lowercase.  [default: only for bert]",
)
@click.option(
    "--tokenizer",
    metavar="NAME|FILE",
    help="For bert, the file of a subword tokenizer. For elmo, whitespace or words.",
)
@click.option(
    "--masked", type=float, help="For bert, the fraction of tokens to predict.  [default: 0.15]"
)
@click.option(
    "--next-sentence",
    is_flag=True,
    default=None,
    help="For bert, also predict whether one record follows another.",
)
@neural.validation_option
@neural.training_options
@common.memory_option
@common.job_options
@common.with_corpus
def pretrain(corpus: fastnlp.Corpus, output: str, architecture: str, **options: Any) -> None:
    """Pre-train an encoder on the unlabeled text of FILES.

    \b
      fastnlp bert pretrain corpus.txt.gz -o encoder
      fastnlp bert pretrain reports.txt --base distilbert/distilbert-base-uncased -o adapted
    """
    options = common.drop_unset_options(options)
    is_bert = architecture == "bert"
    if not is_bert:
        bert_options = options.keys() & {"base", "heads", "masked", "next_sentence"}
        common.reject_options(bert_options, "--architecture elmo")
    model_files = [
        path for name in ("base", "tokenizer") if Path(path := options.get(name, "")).is_file()
    ]
    validation_paths = neural.resolve_validation_corpus(options, corpus)
    neural.check_outputs(output, options, [*corpus.paths, *model_files, *validation_paths])
    if "base" in options:
        options["base"] = _load_encoder(options["base"], "Bert")
    if "tokenizer" in options and is_bert:
        options["tokenizer"] = common.load_model(options["tokenizer"], "Tokenizer")
    (fastnlp.Bert if is_bert else fastnlp.Elmo).train(corpus, **options).save(output)


@bert.command()
@click.argument("model")
@common.output_option
@click.option(
    "--task",
    type=click.Choice(["classify", "tag"]),
    default="classify",
    show_default=True,
    help="Whether to label texts or to tag words.",
)
@click.option(
    "--freeze",
    type=int,
    help="Do not train the embeddings and this many layers.  [default: every layer of elmo]",
)
@common.label_option
@click.option("--pairs", is_flag=True, help="Each record is two texts, separated by a tab.")
@click.option(
    "--second-field",
    metavar="COLUMN",
    help="For pairs in a table or in JSONL, the column or field of the second text.",
)
@click.option("--truncate", is_flag=True, help="Read only the first window of a long text.")
@tag.column_options
@neural.validation_option
@neural.training_options
@common.memory_option
@common.job_options
@common.with_corpus
def finetune(
    model: str, corpus: fastnlp.Corpus, output: str, second_field: str | None, **options: Any
) -> None:
    """Fine-tune MODEL as a classifier or a tagger, on labeled or tagged FILES.

    \b
      fastnlp bert finetune sentence-transformers/all-MiniLM-L6-v2 reviews.csv -o sentiment
      fastnlp bert finetune encoder train.conllu --task tag -o pos
    """
    options = common.drop_unset_options(options | {"pairs": second_field or options["pairs"]})
    model_path = model if Path(model).exists() else None
    validation_paths = neural.resolve_validation_corpus(options, corpus)
    neural.check_outputs(output, options, [*corpus.paths, model_path, *validation_paths])
    _load_encoder(model).finetune(corpus, **options).save(output)


@bert.command()
@click.argument("model")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="The .npy file to write.  [default: one line of numbers per record on standard output]",
)
@click.option(
    "--truncate", is_flag=True, default=None, help="Read only the first window of a long text."
)
@click.option(
    "--precision",
    type=click.Choice(["int16", "float32"]),
    help="For a transformers checkpoint, the number format of matrix products.  "
    "[default: int16 if its vectors have unit length]",
)
@common.job_options
@common.with_corpus
def embed(
    model: str, corpus: fastnlp.Corpus, output: str | None, precision: Any, **options: Any
) -> None:
    """Write a vector for each record of FILES.

    \b
      fastnlp bert embed sentence-transformers/all-MiniLM-L6-v2 texts.txt -o vectors.npy
    """
    common.check_output(output or "-", [*corpus.paths, model if Path(model).exists() else None])
    if precision and Path(model).is_file():
        common.reject_options(["precision"], "a saved model, which stores its precision")
    encoder = fastnlp.Bert.load(model, precision=precision) if precision else _load_encoder(model)
    if output:
        encoder.embed_to(corpus, output, **options)
        return
    for texts in itertools.batched(corpus, _PRINT_BATCH_SIZE, strict=False):
        for vector in encoder.embed(list(texts), **options).tolist():
            click.echo(" ".join(f"{value:.7g}" for value in vector))


@bert.command()
@click.argument("model")
@click.argument("text")
@click.option(
    "-k", type=int, default=5, show_default=True, help="The number of tokens for each mask."
)
@common.json_option
def fill(model: str, text: str, k: int, as_json: bool) -> None:
    """Print the most probable tokens for each [MASK] in TEXT.

    \b
      fastnlp bert fill distilbert/distilbert-base-uncased "The cat [MASK] on the mat."
    """
    rows = (
        {"mask": index, "token": token, "probability": probability}
        for index, candidates in enumerate(_load_encoder(model, "Bert").fill(text, k))
        for token, probability in candidates
    )
    common.print_rows(rows, as_json)
