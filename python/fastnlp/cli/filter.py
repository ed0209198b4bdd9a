"""`fastnlp filter` and `fastnlp select`: pipelines over shards."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from typing import Any

import click

import fastnlp

from . import common

_STEP_CLASSES = {
    "label": "Label",
    "perplexity": "Perplexity",
    "alignment": "Alignment",
    "duplicates": "Duplicates",
}
#: The parsers of the step options that are not strings.
_OPTION_PARSERS: dict[str, Callable[[str], Any]] = {
    "at_least": float,
    "at_most": float,
    "percentile": lambda value: tuple(map(float, value.split("-", 1))),
    "keep": lambda value: value.split(","),
    "lowercase": click.BOOL,
    **dict.fromkeys(("field", "source", "target"), common.parse_column),
}

_output_directory_option = click.option(
    "-o",
    "--output",
    metavar="DIRECTORY",
    required=True,
    help="A new or empty directory, or the directory of a run to resume.",
)


def _parse_step(spec: str) -> fastnlp.pipeline.Step:
    """Creates a step from its kind, model and options, as in "label lid.bin keep=en,de"."""
    kind, *assignments = shlex.split(spec) or [""]
    model_paths = [] if kind == "duplicates" else [assignments.pop(0) if assignments else ""]
    has_valid_options = all("=" in assignment for assignment in assignments)
    if kind not in _STEP_CLASSES or not all(model_paths) or not has_valid_options:
        raise click.UsageError(
            f"--step {spec!r} is not label|perplexity|alignment MODEL [OPTION=VALUE]..., "
            "or duplicates [OPTION=VALUE]..."
        )
    step_class: type[fastnlp.pipeline.Step] = getattr(fastnlp.pipeline, _STEP_CLASSES[kind])
    options: dict[str, Any] = {}
    try:
        for assignment in assignments:
            name, _, value = assignment.partition("=")
            name = name.replace("-", "_")
            if (kind, name) == ("duplicates", "field"):
                options[name] = [*map(common.parse_column, value.split(","))]
            else:
                options[name] = _OPTION_PARSERS.get(name, str)(value)
        return step_class(*model_paths, **options)  # type: ignore[arg-type]
    except (TypeError, ValueError) as error:
        # The error's parameters are options of the step, so they are not shown as flags.
        raise click.UsageError(f"--step {spec!r}: {error}") from None


def _make_bitext(sources: fastnlp.Corpus, target_paths: tuple[str, ...]) -> fastnlp.Bitext:
    if sources.field is not None or sources.format not in (None, "lines"):
        raise click.UsageError("--target is for two files of lines")
    sides = (
        fastnlp.Corpus(paths, format="lines", encoding=sources.encoding, errors=sources.errors)
        for paths in (sources.paths, target_paths)
    )
    return fastnlp.Bitext(next(sides), next(sides))


def _print_summary(summary: fastnlp.pipeline.Summary, as_json: bool) -> None:
    fields = summary.to_dict()
    if not as_json:
        del fields["kept_scores"], fields["rejected"]
        fields |= {f"rejected by {name}": count for name, count in summary.rejected.items()}
    common.print_fields(fields, as_json)


@click.command()
@_output_directory_option
@click.option(
    "--step",
    "steps",
    metavar="'KIND MODEL ...'",
    multiple=True,
    required=True,
    help="A step of the pipeline. Repeat the option for each step, in order.",
)
@click.option(
    "--target",
    metavar="FILE",
    multiple=True,
    help="A file with the translation of each line of FILES. Repeat the option for each file.",
)
@common.json_option
@common.with_executor
@common.job_options
@common.with_corpus
def filter(
    corpus: fastnlp.Corpus,
    output: str,
    steps: tuple[str, ...],
    target: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Score the records of JSONL, table or text FILES, and keep or reject each.

    A step is label, perplexity or alignment, then a model, then options. All three take name=,
    at-least=, at-most= and percentile=LOW-HIGH. label also takes keep=A,B, label=, preset= and
    field=; perplexity takes tokenizer=, lowercase=, preset= and field=; alignment takes source= and
    target=. The duplicates step has no model, and takes name=, field=A,B and lowercase=.

    \b
      fastnlp filter crawl/*.jsonl.gz -o clean \\
        --step 'label lid.176.bin name=language keep=en at-least=0.65' \\
        --step 'perplexity en.arpa.bin tokenizer=en.sp.model preset=ccnet percentile=0-30'
      fastnlp filter train.en --target train.de -o clean \\
        --step duplicates --step 'alignment aligner percentile=20-100'
    """
    source = _make_bitext(corpus, target) if target else corpus
    pipeline = fastnlp.Pipeline(map(_parse_step, steps))
    _print_summary(pipeline.run(source, output, **options), as_json)


@click.command()
@_output_directory_option
@click.option(
    "--like",
    metavar="FILE",
    multiple=True,
    required=True,
    help="A file of texts from the target domain. The option can be repeated.",
)
@click.option("--count", type=int, help="The number of records to keep.")
@click.option("--share", type=float, help="Instead of --count: the fraction to keep, up to 1.")
@click.option(
    "--method",
    type=click.Choice(["moore-lewis", "dsir"]),
    default="moore-lewis",
    show_default=True,
    help="Rank by cross-entropy difference, or sample by hashed n-gram importance weights.",
)
@click.option(
    "--order",
    type=int,
    default=2,
    show_default=True,
    help="For moore-lewis: the order of the n-gram models.",
)
@click.option(
    "--buckets",
    type=int,
    default=10_000,
    show_default=True,
    help="For dsir: the number of hash buckets.",
)
@click.option(
    "--min-tokens",
    type=int,
    default=100,
    show_default=True,
    help="For dsir: the minimum number of tokens in a selected record.",
)
@click.option(
    "--resample/--no-resample",
    default=True,
    show_default=True,
    help="For dsir: sample by weight, or else keep the highest weights.",
)
@click.option("--seed", type=int, default=0, show_default=True, help="The random seed.")
@common.json_option
@common.with_executor
@common.job_options
@common.with_corpus
def select(
    corpus: fastnlp.Corpus, output: str, like: tuple[str, ...], as_json: bool, **options: Any
) -> None:
    """Keep the records of FILES that are most similar to a target domain.

    \b
      fastnlp select crawl/*.jsonl.gz --like medical.txt --share 0.05 -o chosen
    """
    in_domain = fastnlp.Corpus(like, encoding=corpus.encoding, errors=corpus.errors)
    if corpus.field is not None and all(".json" in path or ".parquet" in path for path in like):
        in_domain.field = corpus.field
    _print_summary(fastnlp.select(corpus, output, like=in_domain, **options), as_json)
