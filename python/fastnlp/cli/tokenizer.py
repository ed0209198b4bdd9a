"""The `fastnlp tokenizer` commands, which train and apply subword tokenizers."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Literal

import click

import fastnlp

from . import common

if TYPE_CHECKING:
    from fastnlp.subword import ExportFormat

#: The only `--model` that each of these export formats can hold.
_REQUIRED_MODELS = {"tiktoken": "bpe", "subword-nmt": "char-bpe", "vocab.txt": "wordpiece"}

_load_pattern_option = click.option(
    "--pattern",
    help="How a tiktoken or vocab.json tokenizer splits text into words: gpt2, gpt4 or a regular "
    "expression. It is required for tiktoken.",
)


@click.group()
def tokenizer() -> None:
    """Train and apply subword tokenizers.

    TOKENIZER is a fastnlp model file, a tokenizer.json, a SentencePiece .model, a vocab.txt, a
    vocab.json, a tiktoken rank file or a subword-nmt codes file.
    """


@tokenizer.command()
@common.output_option
@click.option(
    "--format",
    type=click.Choice(["fastnlp", "huggingface", "tiktoken", "subword-nmt", "vocab.txt"]),
    help="The format of the output.  [default: huggingface for a .json file, otherwise fastnlp]",
)
@click.option(
    "--vocab-size",
    type=int,
    default=32000,
    show_default=True,
    help="The number of ids, including special tokens.",
)
@click.option(
    "--model",
    type=click.Choice(["bpe", "char-bpe", "wordpiece", "unigram"]),
    default="bpe",
    show_default=True,
    help="The kind of tokenizer. bpe merges bytes, and char-bpe merges characters.",
)
@click.option(
    "--pattern",
    help="How bpe splits text into words: gpt2, gpt4 or a regular expression.  [default: gpt2]",
)
@click.option(
    "--lowercase", is_flag=True, help="Lowercase the text. wordpiece then strips accents too."
)
@click.option(
    "--special-token",
    "special_tokens",
    multiple=True,
    help="A special token to add to the vocabulary. The option can be repeated.",
)
@click.option(
    "--min-frequency",
    type=int,
    default=0,
    help="The minimum count of a token of more than one character.",
)
@click.option(
    "--max-token-length",
    type=int,
    help="The maximum length of a token, in bytes for bpe and in characters otherwise.  "
    "[default: 16 for unigram, otherwise no limit]",
)
@click.option(
    "--base", metavar="TOKENIZER", help="Continue training this BPE tokenizer, and keep its ids."
)
@common.memory_option
@common.job_options
@common.with_executor
@common.with_corpus
def train(
    corpus: fastnlp.Corpus,
    output: str,
    format: ExportFormat | Literal["fastnlp"] | None,
    base: str | None,
    **options: Any,
) -> None:
    """Train a tokenizer on FILES.

    \b
      fastnlp tokenizer train corpus.txt.gz --vocab-size 32000 -o tokenizer.json
    """
    common.check_output(output, [*corpus.paths, base])
    if format is None:
        format = "huggingface" if output.lower().endswith(".json") else "fastnlp"
    required_model = _REQUIRED_MODELS.get(format)
    if required_model not in (None, options["model"]) and base is None:
        raise click.UsageError(f"--format {format} needs --model {required_model}")
    base_model = fastnlp.Tokenizer.load(base) if base else None
    model = fastnlp.Tokenizer.train(corpus, base=base_model, **options)
    if format == "fastnlp":
        model.save(output)
    else:
        model.export(output, format)


@tokenizer.command()
@click.argument("path", metavar="TOKENIZER")
@click.option(
    "-o",
    "--output",
    metavar="DIRECTORY",
    help="Write NumPy shards to this new directory instead of printing.",
)
@click.option(
    "--shard-tokens",
    type=int,
    default=100_000_000,
    show_default=True,
    help="The maximum number of ids in a shard.",
)
@click.option(
    "--separator", metavar="TOKEN", help="A token to append to each record in the shards."
)
@click.option("--pieces", "print_tokens", is_flag=True, help="Print tokens instead of ids.")
@click.option(
    "--add-special-tokens/--no-special-tokens",
    default=True,
    help="Whether to add the special tokens of the tokenizer's template, such as [CLS].",
)
@click.option(
    "--parse-special",
    is_flag=True,
    help="Encode a special token that appears in the text as that token.",
)
@click.option("--max-length", type=int, help="Truncate each record to this many ids.")
@click.option(
    "--dropout", type=float, default=0.0, help="The probability that BPE skips each merge."
)
@click.option("--seed", type=int, help="The random seed of --dropout.  [default: random]")
@_load_pattern_option
@common.json_option
@common.job_options
@common.with_executor
@common.with_corpus
def encode(
    path: str,
    corpus: fastnlp.Corpus,
    output: str | None,
    shard_tokens: int,
    separator: str | None,
    print_tokens: bool,
    pattern: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Print the ids of each record of FILES on one line, or write them as shards.

    \b
      fastnlp tokenizer encode tokenizer.json text.txt --pieces
      fastnlp tokenizer encode tokenizer.json 'crawl/*.jsonl.zst' -o ids --separator '<|endoftext|>'
    """
    model = fastnlp.Tokenizer.load(path, pattern=pattern)
    if output is not None and output != "-":
        model.encode_to(corpus, output, shard_tokens=shard_tokens, separator=separator, **options)
        return
    if separator is not None or "executor" in options:
        raise click.UsageError("--separator and --scheduler need -o")
    import numpy as np

    labels = model.vocabulary if print_tokens else range(model.vocab_size)
    if as_json:
        formatted_labels = [json.dumps(label, ensure_ascii=False) for label in labels]
        key = "pieces" if print_tokens else "ids"
        delimiter = ", "
        line_template = f'{{"{key}": [%s]}}\n'
    else:
        # Line breaks in tokens are escaped, so that each record stays on one line.
        formatted_labels = [str(label).replace("\n", r"\n") for label in labels]
        delimiter = " "
        line_template = "%s\n"
    label_table = np.array(formatted_labels, object)

    def print_batch(ids: fastnlp.Ragged[Any]) -> None:
        rows = fastnlp.Ragged(label_table[ids.values], ids.offsets).tolist()
        lines = [line_template % delimiter.join(row) for row in rows]
        click.echo("".join(lines).encode(), nl=False)

    model.stream(corpus, print_batch, **options)


@tokenizer.command()
@click.argument("path", metavar="TOKENIZER")
@click.argument("files", nargs=-1, required=True)
@click.option("--skip-special-tokens", is_flag=True, help="Omit special tokens from the text.")
@_load_pattern_option
@common.json_option
def decode(
    path: str, files: tuple[str, ...], skip_special_tokens: bool, pattern: str | None, as_json: bool
) -> None:
    """Print the text of each line of ids in FILES.

    \b
      fastnlp tokenizer decode tokenizer.json ids.txt
    """
    model = fastnlp.Tokenizer.load(path, pattern=pattern)
    with click.open_file("-", "wb") as stdout:
        for file in fastnlp.Corpus(files).paths:
            for line_number, line in enumerate(fastnlp.Corpus(file, format="lines"), 1):
                try:
                    ids = list(map(int, str(line).split()))
                    text = model.decode(ids, skip_special_tokens=skip_special_tokens)
                except ValueError as error:
                    location = f"{file}, line {line_number}"
                    raise ValueError(f"{location}: expected ids ({error})") from None
                output_line = common.format_json({"text": text}) if as_json else text
                stdout.write(f"{output_line}\n".encode())
        stdout.flush()
