"""`fastnlp topics`: topic models."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import fastnlp

from . import common

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_MODEL_CLASS_NAMES = {"lda": "LDA", "plsa": "PLSA", "lsa": "LSA"}
#: The options that not every model accepts.
_MODEL_SPECIFIC_OPTIONS = {
    "authors",
    "method",
    "epochs",
    "batch_size",
    "alpha",
    "beta",
    "temp_dir",
    "executor",
}
#: The options that may name an input file.
_FILE_OPTIONS = ("authors", "stop_words", "extra_stop_words", "keep_words")

_training_options = common.combine_options(
    click.option(
        "--model",
        type=click.Choice(list(_MODEL_CLASS_NAMES)),
        default="lda",
        show_default=True,
        help="The kind of topic model.",
    ),
    click.option(
        "--method",
        type=click.Choice(["auto", "gibbs", "online"]),
        help="The training method of LDA.  [default: Gibbs sampling, if it fits in memory]",
    ),
    click.option(
        "--iterations",
        type=int,
        help="The number of iterations.  [default: 1000 for LDA, 100 for PLSA, 4 for LSA]",
    ),
    click.option(
        "--epochs",
        type=int,
        help="The number of passes of online LDA.  [default: by the size of the corpus]",
    ),
    click.option(
        "--batch-size",
        type=int,
        help="The number of documents in a batch of online LDA.  [default: 512]",
    ),
    click.option(
        "--alpha",
        type=float,
        help="The prior of each topic in a document.  [default: learned, for LDA]",
    ),
    click.option(
        "--beta", type=float, help="The prior of each word in a topic.  [default: learned, for LDA]"
    ),
    click.option(
        "--stop-words",
        metavar="FILE|auto|none",
        default="auto",
        show_default=True,
        help="The words to remove. auto derives them from the texts.",
    ),
    click.option("--extra-stop-words", metavar="FILE", help="Additional words to remove."),
    click.option("--keep-words", metavar="FILE", help="Words that are never removed."),
    click.option(
        "--min-count", type=int, help="The minimum number of documents that contain a word."
    ),
    click.option(
        "--max-share", type=float, help="The maximum fraction of the documents that contain a word."
    ),
    click.option(
        "--max-words", type=int, help="The maximum size of the vocabulary.  [default: 100000]"
    ),
    click.option(
        "--tokenizer",
        metavar="NAME|FILE",
        callback=common.resolve_tokenizer,
        default="words",
        show_default=True,
        help="How text is split: whitespace, words, chars, or the file of a subword tokenizer.",
    ),
    click.option(
        "--lowercase/--no-lowercase",
        default=True,
        show_default=True,
        help="Convert text to lowercase.",
    ),
    click.option("--seed", type=int, default=0, show_default=True, help="The random seed."),
    common.spill_options,
    common.job_options,
)


def _resolve_trainer(options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Returns the model class that `options` select, and the arguments of its `train`."""
    arguments = common.drop_unset_options(options)
    model_name = arguments.pop("model")
    has_authors = "authors" in arguments and model_name == "lda"
    model_class = getattr(
        fastnlp, "AuthorTopics" if has_authors else _MODEL_CLASS_NAMES[model_name]
    )
    unsupported = common.find_unsupported_options(
        arguments.keys() & _MODEL_SPECIFIC_OPTIONS, model_class.train
    )
    common.reject_options(unsupported, model_class.__name__)
    if arguments["stop_words"] == "none":
        arguments["stop_words"] = None
    return model_class, arguments


@click.group()
def topics() -> None:
    """Topic models: what a collection of documents is about."""


@topics.command()
@common.output_option
@click.option("--topics", type=int, default=100, show_default=True, help="The number of topics.")
@click.option(
    "--authors",
    metavar="FILE",
    help="The authors, with a line for each document and semicolons between names.",
)
@_training_options
@common.with_executor
@common.with_corpus
def train(corpus: fastnlp.Corpus, output: str, **options: Any) -> None:
    """Find topics in FILES, where each line or record is a document.

    \b
      fastnlp topics train posts.jsonl.gz --topics 30 -o topics
      fastnlp topics train posts.txt --model lsa -o lsa
    """
    model_class, arguments = _resolve_trainer(options)
    paths = filter(None, map(arguments.get, _FILE_OPTIONS))
    common.check_output(output, [*corpus.paths, *(path for path in paths if Path(path).exists())])
    model_class.train(corpus, **arguments).save(output)


@topics.command()
@click.argument("model_path", metavar="MODEL")
@click.option(
    "-k",
    type=click.IntRange(1),
    default=10,
    show_default=True,
    help="The number of words for each topic.",
)
@click.option(
    "--relevance",
    type=float,
    default=1,
    help="Values below 1 favor words that are rare in other topics.",
)
@click.option(
    "--documents", is_flag=True, help="Also print the indices of the top training documents."
)
@click.option(
    "--removed", is_flag=True, help="Print the words that were removed, instead of topics."
)
@common.json_option
def show(
    model_path: str, k: int, relevance: float, documents: bool, removed: bool, as_json: bool
) -> None:
    """Print each topic's index, size and top words.

    \b
      fastnlp topics show topics
      fastnlp topics show topics --removed
    """
    model = common.load_model(model_path, "TopicModel")
    if removed:
        rows = (
            {"word": word, "reason": reason}
            for reason, words in model.removed.items()
            for word in words
        )
        common.print_rows(rows, as_json)
        return
    columns = {"words": model.top_words(k, relevance=relevance)}
    if documents:
        columns["documents"] = model.top_documents(k)
    if isinstance(model, fastnlp.AuthorTopics):
        columns["authors"] = model.top_authors(k)

    def make_row(topic: int, size: float) -> dict[str, object]:
        row: dict[str, object] = {"topic": topic, "size": round(size, 4)}
        for name, column in columns.items():
            separator = "; " if name == "authors" else " "
            row[name] = column[topic] if as_json else separator.join(map(str, column[topic]))
        return row

    common.print_rows(
        (make_row(topic, size) for topic, size in enumerate(model.sizes.tolist())), as_json
    )


def _print_formatted_rows(line_format: str, rows: NDArray[Any]) -> None:
    # With `color`, click does not search the text for escape codes to remove.
    click.echo("".join(line_format % tuple(row) for row in rows.tolist()), nl=False, color=True)


def _print_all_topics(doc_topic: NDArray[np.float32], as_json: bool) -> None:
    """Prints each document's value for every topic, to four significant digits."""
    fields = ["%.4g"] * doc_topic.shape[1]
    line_format = f'{{"shares": [{", ".join(fields)}]}}' if as_json else "\t".join(fields)
    _print_formatted_rows(line_format + "\n", doc_topic)


def _print_top_topics(doc_topic: NDArray[np.float32], k: int, as_json: bool) -> None:
    """Prints the indices and the values of each document's `k` largest topics."""
    import numpy as np

    indices = np.argsort(-doc_topic, axis=1, kind="stable")[:, :k]
    values = np.take_along_axis(doc_topic, indices, axis=1)
    topic_count = indices.shape[1]
    if as_json:
        index_fields, value_fields = (", ".join([field] * topic_count) for field in ("%d", "%.4g"))
        line_format = f'{{"topics": [{index_fields}], "shares": [{value_fields}]}}'
    else:
        line_format = "\t".join(["%d\t%.4g"] * topic_count)
    # JSON lists all the indices first, and plain text alternates indices and values.
    rows = np.stack([indices, values], axis=1 if as_json else 2).reshape(-1, 2 * topic_count)
    _print_formatted_rows(line_format + "\n", rows)


@topics.command()
@click.argument("model_path", metavar="MODEL")
@click.option(
    "-k", type=click.IntRange(1), help="Print only this many topics, each with its proportion."
)
@common.json_option
@common.job_options
@common.with_corpus
def infer(
    model_path: str, corpus: fastnlp.Corpus, k: int | None, as_json: bool, **options: Any
) -> None:
    """Print a line of topic proportions for each document of FILES.

    \b
      fastnlp topics infer topics new.txt > proportions.tsv
      fastnlp topics infer topics new.txt -k 3
    """
    model = common.load_model(model_path, "TopicModel")
    if k is None:
        model.stream(corpus, lambda batch: _print_all_topics(batch, as_json), **options)
    else:
        model.stream(corpus, lambda batch: _print_top_topics(batch, k, as_json), **options)


def _get_scalar_scores(scores: Any) -> dict[str, Any]:
    fields = dataclasses.asdict(scores)
    return {name: value for name, value in fields.items() if not isinstance(value, tuple | None)}


@topics.command()
@click.argument("model_path", metavar="MODEL")
@click.option(
    "-k", type=int, default=10, show_default=True, help="The number of top words for coherence."
)
@click.option("--by-topic", is_flag=True, help="Print each topic's coherence.")
@common.json_option
@common.job_options
@common.with_corpus
def evaluate(
    model_path: str, corpus: fastnlp.Corpus, by_topic: bool, as_json: bool, **options: Any
) -> None:
    """Print MODEL's perplexity and coherence on FILES.

    \b
      fastnlp topics evaluate topics held-out.txt
    """
    scores = common.load_model(model_path, "TopicModel").evaluate(corpus, **options)
    if by_topic:
        coherences = enumerate(zip(scores.npmi_by_topic, scores.umass_by_topic, strict=True))
        rows = (
            {"topic": topic, "npmi": npmi, "umass": umass} for topic, (npmi, umass) in coherences
        )
        common.print_rows(rows, as_json, header=True)
    else:
        common.print_fields(_get_scalar_scores(scores), as_json)


@topics.command()
@click.option(
    "--topics",
    "topic_list",
    metavar="N,N,...",
    default="5,10,20,50,100",
    show_default=True,
    help="The numbers of topics to try.",
)
@click.option(
    "--held-out",
    type=float,
    default=0.1,
    show_default=True,
    help="The fraction of the documents that is held out for perplexity.",
)
@_training_options
@common.json_option
@common.with_corpus
def sweep(
    corpus: fastnlp.Corpus, topic_list: str, held_out: float, as_json: bool, **options: Any
) -> None:
    """Train on FILES with several numbers of topics, and print the scores of each.

    \b
      fastnlp topics sweep posts.txt --topics 10,20,40 --iterations 200
    """
    model_class, arguments = _resolve_trainer(options)
    topic_counts = [click.INT(text) for text in topic_list.split(",")]
    results = model_class.sweep(corpus, topic_counts, held_out=held_out, **arguments)
    common.print_rows(map(_get_scalar_scores, results), as_json, header=True)
