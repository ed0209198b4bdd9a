"""`fastnlp brown`: Brown clusters."""

from typing import Any

import click

import fastnlp

from . import common


@click.group()
def brown() -> None:
    """Brown clusters: a binary tree of words that occur in similar contexts."""


@brown.command()
@common.output_option
@click.option(
    "--clusters", type=int, default=1000, show_default=True, help="The number of clusters."
)
@click.option(
    "--min-count",
    type=int,
    default=1,
    show_default=True,
    help="Words with fewer occurrences get no cluster.",
)
@click.option(
    "--exchange",
    type=int,
    default=0,
    show_default=True,
    help="The maximum number of passes that move each word to its best cluster.",
)
@click.option(
    "--format",
    type=click.Choice(["fastnlp", "paths"]),
    default="fastnlp",
    show_default=True,
    help="The output format; paths is the text format of wcluster.",
)
@common.memory_option
@common.preprocessing_options
@common.job_options
@common.with_corpus
def train(corpus: fastnlp.Corpus, output: str, format: str, **options: Any) -> None:
    """Cluster the words of FILES.

    \b
      fastnlp brown train corpus.txt.gz -o clusters
      fastnlp brown train corpus.txt.gz --clusters 100 --format paths -o paths
    """
    common.check_output(output, corpus.paths)
    clusters = fastnlp.BrownClusters.train(corpus, **options)
    if format == "paths":
        clusters.export(output)
    else:
        clusters.save(output)


@brown.command()
@click.argument("model")
@click.argument("words", nargs=-1)
@click.option(
    "--clusters", type=int, help="Cut the tree into this many clusters.  [default: all clusters]"
)
@click.option(
    "-k",
    type=click.IntRange(1),
    default=10,
    show_default=True,
    help="The number of words to print per cluster.",
)
@common.json_option
def show(model: str, words: tuple[str, ...], clusters: int | None, k: int, as_json: bool) -> None:
    """Print the bit string, size and most frequent words of each cluster, or of those of WORDS.

    \b
      fastnlp brown show clusters --clusters 20
      fastnlp brown show clusters monday
    """
    tree = common.load_model(model, "BrownClusters")
    members = tree.cut(clusters)
    for word in words:
        if word not in tree:
            raise ValueError(f"{word!r} has no cluster")
    word_prefixes = [max(filter(tree[word].startswith, members), key=len) for word in words]
    rows = (
        {
            "bits": bits,
            "size": len(members[bits]),
            "words": members[bits][:k] if as_json else " ".join(members[bits][:k]),
        }
        for bits in word_prefixes or members
    )
    common.print_rows(rows, as_json)


@brown.command()
@click.argument("model")
@common.output_option
@common.memory_option
@common.job_options
@common.with_corpus
def lm(model: str, corpus: fastnlp.Corpus, output: str, **options: Any) -> None:
    """Train a class bigram model on FILES with the clusters in MODEL, for the `lm` commands.

    \b
      fastnlp brown lm clusters corpus.txt.gz -o classes
    """
    common.check_output(output, [model, *corpus.paths])
    clusters = common.load_model(model, "BrownClusters")
    fastnlp.ClassLM.train(corpus, clusters, **options).save(output)
