"""The options, checks and output formats that commands share.

A name that ends in `_option` or `_options` is a click decorator.
"""

import functools
import inspect
import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import click

import fastnlp

type Command = Callable[..., None]
type Decorator = Callable[[Command], Command]

#: The key in `click.Context.meta` of the file that --tokenizer names, which is an input too.
_TOKENIZER_PATH_KEY = "fastnlp.tokenizer"


def combine_options(*decorators: Decorator) -> Decorator:
    """Combines click decorators into one. `--help` lists the options in the order given."""
    return lambda command: functools.reduce(
        lambda decorated, decorator: decorator(decorated), reversed(decorators), command
    )


def parse_column(text: str | None) -> str | int | None:
    """Returns a column's index if `text` is a decimal number, and otherwise its name."""
    return int(text) if text and text.isdecimal() else text


def load_model(path: str, class_name: str, **options: Any) -> Any:
    """Loads the model at `path`, which must be an instance of the public class `class_name`."""
    model = fastnlp.load(path, **options)
    if not isinstance(model, getattr(fastnlp, class_name)):
        raise ValueError(f"{path} holds a {type(model).__name__}, and this needs a {class_name}")
    return model


def resolve_tokenizer(context: click.Context, _parameter: click.Parameter, name: str) -> Any:
    """Returns the name of a built-in tokenizer unchanged, or else loads the tokenizer file."""
    if name in ("whitespace", "words", "chars"):
        return name
    context.meta[_TOKENIZER_PATH_KEY] = name
    return load_model(name, "Tokenizer")


job_options = combine_options(
    click.option("--threads", type=int, help="The number of threads.  [default: one per core]"),
    click.option(
        "--progress/--no-progress",
        default=None,
        help="Show a progress bar.  [default: if standard error is a terminal]",
    ),
)
memory_option = click.option(
    "--memory",
    metavar="SIZE",
    help="The memory budget, such as 2GB.  [default: half of the machine's memory]",
)
spill_options = combine_options(
    click.option(
        "--memory",
        metavar="SIZE",
        help="The memory budget, such as 2GB. Data that exceeds it spills to temporary files.  "
        "[default: half of the machine's memory]",
    ),
    click.option(
        "--temp-dir",
        metavar="DIRECTORY",
        help="The directory for temporary files.  [default: $TMPDIR]",
    ),
)
label_option = click.option(
    "--label",
    metavar="COLUMN",
    callback=lambda _context, _parameter, text: parse_column(text),
    help="The table column or JSON field that holds the labels, or the prefix that marks a label "
    "in plain lines.  [default: label]",
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON, with one object per line."
)
output_option = click.option(
    "-o", "--output", metavar="FILE", required=True, help="The file to write."
)
optional_output_option = click.option(
    "-o",
    "--output",
    metavar="FILE",
    default="-",
    help="The file to write.  [default: standard output]",
)
decoding_options = combine_options(
    click.option("--encoding", help="The character encoding of the input.  [default: UTF-8]"),
    click.option(
        "--errors",
        type=click.Choice(["strict", "replace", "skip"]),
        default="strict",
        show_default=True,
        help="How to handle an invalid record: stop with an error, replace invalid bytes with "
        "U+FFFD, or skip the record.",
    ),
)
reading_options = combine_options(
    click.option(
        "--field",
        help="The JSON field or table column that holds the text. For a table without a header, "
        "it is a zero-based column index.  [default: text]",
    ),
    click.option(
        "--input-format",
        type=click.Choice(["lines", "jsonl", "csv", "tsv", "parquet", "documents"]),
        help="The format of the input files. With documents, each file is one record.  "
        "[default: from the file extension]",
    ),
    decoding_options,
)
preprocessing_options = combine_options(
    click.option(
        "--tokenizer",
        metavar="NAME|FILE",
        callback=resolve_tokenizer,
        help="How to split text into tokens: whitespace, words, chars, or the file of a subword "
        "tokenizer.",
        default="whitespace",
        show_default=True,
    ),
    click.option(
        "--lowercase",
        is_flag=True,
        help="Convert text to lowercase, in training and whenever the model is used.",
    ),
)


def make_corpus(paths: Iterable[str], options: dict[str, Any]) -> fastnlp.Corpus:
    """Creates a corpus from the values of `reading_options`, and removes them from `options`."""
    return fastnlp.Corpus(
        paths,
        field=parse_column(options.pop("field")),
        format=options.pop("input_format"),
        encoding=options.pop("encoding"),
        errors=options.pop("errors"),
    )


def with_corpus(command: Command) -> Command:
    """Adds the FILES argument and `reading_options`, and passes them to `command` as `corpus`."""

    @functools.wraps(command)
    def wrapper(files: tuple[str, ...], **options: Any) -> None:
        command(corpus=make_corpus(files, options), **options)

    files_argument = click.argument("files", nargs=-1, required=True)
    return combine_options(files_argument, reading_options)(wrapper)


def with_executor(command: Command) -> Command:
    """Adds --scheduler. If it is set, passes the Dask cluster's `executor` to `command`."""

    @functools.wraps(command)
    def wrapper(scheduler: str | None, **options: Any) -> None:
        if scheduler is None:
            return command(**options)
        try:
            from distributed import Client
        except ImportError as error:
            raise ImportError("--scheduler needs fastnlp-rs[dask]") from error
        with Client(scheduler, set_as_default=False) as client:
            return command(executor=client.get_executor(pure=False), **options)

    return click.option(
        "--scheduler",
        metavar="ADDRESS",
        help="The address of a Dask scheduler. Each input file becomes one task for its workers.",
    )(wrapper)


def format_flag(name: str) -> str:
    """Returns the flag of the Python parameter `name`."""
    return "--scheduler" if name == "executor" else f"--{name.replace('_', '-')}"


def reject_options(names: Iterable[str], subject: str) -> None:
    """Raises a usage error that the first of `names`, if any, does not apply to `subject`."""
    for name in names:
        raise click.UsageError(f"{format_flag(name)} does not apply to {subject}")


def find_unsupported_options(names: Iterable[str], function: Callable[..., object]) -> list[str]:
    """Returns, in sorted order, the `names` that are not named parameters of `function`."""
    return sorted(set(names) - inspect.signature(function).parameters.keys())


def find_explicit_options(names: Iterable[str]) -> list[str]:
    """Returns the `names` of the options that the user set on the command line."""
    get_source = click.get_current_context().get_parameter_source
    return [name for name in names if get_source(name) is not click.core.ParameterSource.DEFAULT]


def drop_unset_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the `options` that are not None, so that the API's defaults apply to the others."""
    return {name: value for name, value in options.items() if value is not None}


def check_output(path: str, inputs: Iterable[str | Path | None]) -> None:
    """Raises `ValueError` if `path` cannot be written or is one of `inputs`.

    Call it before the work starts. The file that --tokenizer names counts as an input.
    """
    if path == "-":
        return
    output_path = Path(path)
    if output_path.is_dir() or not output_path.parent.is_dir():
        raise ValueError(f"cannot write {path}: -o needs a file in a directory that exists")
    tokenizer_path = click.get_current_context().meta.get(_TOKENIZER_PATH_KEY)
    for name in filter(None, [*inputs, tokenizer_path]):
        input_stat = os.fstat(sys.stdin.fileno()) if str(name) == "-" else Path(name).stat()
        if output_path.is_file() and os.path.samestat(input_stat, output_path.stat()):
            raise ValueError(f"{path} is also an input; give -o another name")


def format_json(fields: Mapping[str, object]) -> str:
    """Formats one line of strict JSON. NaN and infinity, which JSON lacks, become null."""
    finite_fields = {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in fields.items()
    }
    return json.dumps(finite_fields, ensure_ascii=False)


def _format_cell(value: object) -> str:
    return f"{value:.8g}" if isinstance(value, float) else str(value)


def print_rows(rows: Iterable[Mapping[str, object]], as_json: bool, header: bool = False) -> None:
    """Prints each row as JSON or as tab-separated values. `header` adds a line of column names."""
    for index, row in enumerate(rows):
        if header and index == 0 and not as_json:
            click.echo("\t".join(row))
        click.echo(format_json(row) if as_json else "\t".join(map(_format_cell, row.values())))


def print_fields(fields: Mapping[str, object], as_json: bool) -> None:
    """Prints one JSON object, or a line with the name and the value of each field."""
    if as_json:
        click.echo(format_json(fields))
    else:
        print_rows(({"name": name, "value": value} for name, value in fields.items()), False)
