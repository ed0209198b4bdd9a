"""`fastnlp align`: word alignment."""

from __future__ import annotations

import dataclasses
import functools
import os
from typing import TYPE_CHECKING, Any

import click

import fastnlp

from . import common

if TYPE_CHECKING:
    from fastnlp.align import LinkSelection

#: A copy of `fastnlp.align.Symmetrization`, so that --help does not import the family.
_SYMMETRIZATIONS = [
    "forward",
    "reverse",
    "intersection",
    "union",
    "grow-diag",
    "grow-diag-final",
    "grow-diag-final-and",
]
_POSTERIOR_RANGE: Any = click.FloatRange(0, 1, min_open=True)


def _parse_link_selection(_: click.Context, __: click.Parameter, name: str) -> str | float:
    if name in ("auto", *_SYMMETRIZATIONS):
        return name
    try:
        return _POSTERIOR_RANGE(name)  # type: ignore[no-any-return]
    except click.BadParameter:
        raise click.BadParameter(
            f"{name!r} is not auto, {', '.join(_SYMMETRIZATIONS)}, "
            "or a number above 0 and at most 1"
        ) from None


_symmetrize_option = click.option(
    "--symmetrize",
    metavar="METHOD",
    default="auto",
    show_default=True,
    callback=_parse_link_selection,
    help=f"How links are selected: auto, {', '.join(_SYMMETRIZATIONS)}, or a minimum posterior.",
)


def with_bitext(command: common.Command) -> common.Command:
    """Adds BITEXT, TARGET and the options for reading them, and passes a `bitext` to `command`."""

    @functools.wraps(command)
    def wrapper(source: str, target: str | None, **options: Any) -> None:
        read_options = {name: options.pop(name) for name in ("columns", "encoding", "errors")}
        command(bitext=fastnlp.Bitext(source, target, **read_options), **options)

    return common.combine_options(
        click.argument("source", metavar="BITEXT"),
        click.argument("target", required=False),
        click.option(
            "--columns",
            metavar="A B",
            nargs=2,
            help="The source and the target column, as names or zero-based indices.",
            callback=lambda _, __, names: names and [*map(common.parse_column, names)],
        ),
        common.decoding_options,
    )(wrapper)


@click.group()
def align() -> None:
    """Word alignment.

    BITEXT has `source ||| target` or two tab-separated fields on each line, or it is the source
    text and TARGET is its translation. A link is `source-target`, with zero-based positions.
    """


@align.command()
@click.option("-o", "--output", metavar="FILE", help="Where to save the model.")
@click.option(
    "--links",
    metavar="FILE",
    help="Where to write the links.  [default: standard output, unless there is -o]",
)
@_symmetrize_option
@click.option(
    "--model",
    type=click.Choice(["hmm", "fast_align", "ibm1", "ibm2", "ibm3", "ibm4", "ibm5"]),
    default="hmm",
    show_default=True,
    help="The alignment model.",
)
@click.option(
    "--iterations", type=int, default=5, show_default=True, help="The number of EM iterations."
)
@click.option(
    "--initial-iterations",
    type=int,
    help="The iterations of Model 1, which initializes the model.  [default: 4; 5 for ibm2]",
)
@click.option(
    "--classes",
    type=int,
    help="The number of word classes per language, for ibm4 and ibm5.  [default: 50]",
)
@click.option(
    "--smoothing", type=float, help="The pseudocount of each word pair.  [default: by model]"
)
@click.option(
    "--null-probability",
    type=float,
    help="The prior probability that a word has no link.  [default: by model]",
)
@click.option(
    "--tension",
    type=float,
    default=4,
    show_default=True,
    help="The initial strength of the prior toward the diagonal.",
)
@click.option(
    "--prune",
    type=float,
    default=0.001,
    show_default=True,
    help="The minimum expected count of a word pair in the table.",
)
@click.option(
    "--seed",
    type=int,
    default=0,
    show_default=True,
    help="The seed for sampling a bitext that exceeds --memory.",
)
@click.option(
    "--memory",
    metavar="SIZE",
    help="The memory budget. A larger bitext is sampled.  [default: half of the memory]",
)
@click.option("-v", "--verbose", is_flag=True, help="Print each iteration's log-likelihoods.")
@common.preprocessing_options
@common.job_options
@common.with_executor
@with_bitext
def train(
    bitext: fastnlp.Bitext,
    output: str | None,
    links: str | None,
    symmetrize: LinkSelection,
    verbose: bool,
    **options: Any,
) -> None:
    """Train on a bitext, and write its links, the model, or both.

    \b
      fastnlp align train corpus.en-fr > links
      fastnlp align train corpus.en corpus.fr -o model --links links
    """
    links = links or (None if output else "-")
    for path in filter(None, (output, links)):
        common.check_output(path, bitext.paths)
    if links and output and os.path.realpath(links) == os.path.realpath(output):
        raise click.UsageError("-o and --links must name different files")
    if links and not all(path.is_file() for path in bitext.paths):
        raise click.UsageError(
            "writing links reads the bitext twice, so it cannot be a pipe; "
            "train with -o, then run apply"
        )
    aligner = fastnlp.Aligner.train(bitext, **options)
    for row in aligner.history if verbose else []:
        click.echo(f"{row.model}\t{row.forward:.6f}\t{row.reverse:.6f}", err=True)
    if output:
        aligner.save(output)
    if links:
        aligner.align_to(
            bitext, links, symmetrize, threads=options["threads"], progress=options["progress"]
        )


@align.command()
@click.argument("model")
@common.optional_output_option
@_symmetrize_option
@click.option(
    "--posteriors", is_flag=True, help="Write each link with its posterior, as 3-4:0.975."
)
@click.option(
    "--scores", is_flag=True, help="Add each direction's mean log probability, after tabs."
)
@click.option("--scores-only", is_flag=True, help="Write the scores without the links.")
@common.job_options
@with_bitext
def apply(
    model: str,
    bitext: fastnlp.Bitext,
    output: str,
    symmetrize: LinkSelection,
    scores_only: bool,
    **options: Any,
) -> None:
    """Align or score a bitext with a saved MODEL.

    \b
      fastnlp align apply model new.en-fr --symmetrize grow-diag-final-and
      fastnlp align apply model crawl.tsv.gz --columns 2 3 --scores-only
    """
    common.check_output(output, [model, *bitext.paths])
    common.load_model(model, "Aligner").align_to(
        bitext, output, None if scores_only else symmetrize, **options
    )


@align.command()
@click.argument("forward")
@click.argument("reverse")
@common.optional_output_option
@click.option(
    "--method",
    type=click.Choice(_SYMMETRIZATIONS),
    default=_SYMMETRIZATIONS[-1],
    show_default=True,
    help="The symmetrization heuristic.",
)
@common.job_options
def symmetrize(forward: str, reverse: str, output: str, **options: Any) -> None:
    """Combine two files of links, both with the source position first.

    \b
      fastnlp align symmetrize forward.links reverse.links > links
    """
    common.check_output(output, [forward, reverse])
    fastnlp.symmetrize_files(forward, reverse, output, **options)


@align.command()
@click.argument("links")
@click.argument("gold")
@click.option("--one-based", is_flag=True, help="The gold positions start at 1.")
@common.json_option
def evaluate(links: str, gold: str, one_based: bool, as_json: bool) -> None:
    """Score the first lines of LINKS against GOLD, where 3-4 is sure and 3?4 possible.

    \b
      fastnlp align evaluate links corpus.gold
    """
    common.print_fields(
        dataclasses.asdict(fastnlp.evaluate_links(links, gold, one_based=one_based)), as_json
    )


@align.command()
@click.argument("model")
@common.optional_output_option
@click.option("--reverse", is_flag=True, help="Write p(source | target) instead.")
@click.option(
    "--min-probability",
    type=float,
    default=0.01,
    show_default=True,
    help="Omit entries with a lower probability.",
)
def lexicon(model: str, output: str, **options: Any) -> None:
    """Write each source word, target word and p(target | source).

    \b
      fastnlp align lexicon model --min-probability 0.1
    """
    common.check_output(output, [model])
    common.load_model(model, "Aligner").export(output, **options)
