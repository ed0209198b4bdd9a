"""`fastnlp vectors`: word vectors."""

from collections.abc import Iterator, Sequence
from typing import Any

import click

import fastnlp

from . import common

_WORD2VEC_OPTIONS = (
    "negative",
    "epochs",
    "loss",
    "learning_rate",
    "min_learning_rate",
    "base",
    "lanes",
)
_PMI_OPTIONS = ("shift", "power", "iterations")

_vectors_argument = click.argument("path", metavar="VECTORS")
_method_option = click.option(
    "--method",
    type=click.Choice(["add", "multiply"]),
    default="add",
    show_default=True,
    help="Score analogies by 3CosAdd or by 3CosMul.",
)
_search_options = common.combine_options(
    click.option(
        "-k", type=int, default=10, show_default=True, help="The number of results for each query."
    ),
    click.option("--among", type=int, metavar="N", help="Search only the first N words."),
    common.json_option,
)


@click.group()
def vectors() -> None:
    """Word vectors. VECTORS is a fastnlp file, or one in word2vec's, GloVe's or .vec format."""


@vectors.command()
@common.output_option
@click.option(
    "--format",
    type=click.Choice(["fastnlp", "word2vec", "word2vec-binary", "glove"]),
    help="The output format.  [default: word2vec if the name ends in .vec, or else fastnlp]",
)
@click.option(
    "--model",
    type=click.Choice(["skipgram", "cbow", "pmi"]),
    default="skipgram",
    show_default=True,
    help="A word2vec architecture, or the SVD of positive PMI.",
)
@click.option("--dim", type=int, default=100, show_default=True, help="The number of dimensions.")
@click.option(
    "--window",
    type=int,
    default=5,
    show_default=True,
    help="The number of neighbors on each side, or 0 for the entire record.",
)
@click.option(
    "--dynamic-window/--no-dynamic-window",
    default=True,
    show_default=True,
    help="Give nearer neighbors more weight.",
)
@click.option(
    "--sample",
    type=float,
    help="The threshold for subsampling frequent words.  [default: 1e-4; 0 for pmi]",
)
@click.option(
    "--min-count",
    type=int,
    default=5,
    show_default=True,
    help="Remove words that are rarer than this.",
)
@click.option(
    "--noise-exponent",
    type=float,
    default=0.75,
    show_default=True,
    help="The power of the counts of negative samples, or of PMI contexts.",
)
@click.option(
    "--loss",
    type=click.Choice(["negative", "hierarchical", "softmax"]),
    default="negative",
    show_default=True,
    help="Negative sampling, the hierarchical softmax or the exact softmax.",
)
@click.option(
    "--negative",
    type=int,
    default=5,
    show_default=True,
    help="The number of negative samples for each prediction.",
)
@click.option(
    "--epochs", type=int, default=5, show_default=True, help="The number of passes over the text."
)
@click.option(
    "--learning-rate",
    type=float,
    default=0.025,
    show_default=True,
    help="The initial learning rate.",
)
@click.option(
    "--min-learning-rate",
    type=float,
    default=0.0001,
    show_default=True,
    help="The final learning rate.",
)
@click.option("--base", metavar="MODEL", help="Continue training this word2vec model.")
@click.option(
    "--lanes",
    type=int,
    default=8,
    show_default=True,
    help="The number of parallel partitions, which limits the threads and affects the result.",
)
@click.option(
    "--shift",
    type=float,
    default=1,
    show_default=True,
    help="For pmi: subtract the logarithm of this from the PMI.",
)
@click.option(
    "--power",
    type=float,
    default=0.5,
    show_default=True,
    help="For pmi: the power of the singular values in the vectors.",
)
@click.option(
    "--iterations",
    type=int,
    default=4,
    show_default=True,
    help="For pmi: the number of iterations of the SVD.",
)
@click.option("--seed", type=int, default=0, show_default=True, help="The random seed.")
@common.preprocessing_options
@common.spill_options
@common.job_options
@common.with_corpus
def train(corpus: fastnlp.Corpus, output: str, format: Any, **options: Any) -> None:
    """Train vectors on FILES.

    \b
      fastnlp vectors train corpus.txt.gz -o vectors
      fastnlp vectors train corpus.txt.gz --model cbow --dim 300 -o words.vec
    """
    common.check_output(output, [*corpus.paths, options["base"]])
    is_pmi = options["model"] == "pmi"
    inapplicable = _WORD2VEC_OPTIONS if is_pmi else _PMI_OPTIONS
    common.reject_options(common.find_explicit_options(inapplicable), options["model"])
    for name in inapplicable:
        del options[name]
    options["window"] = options["window"] or None
    if options["sample"] is None:
        del options["sample"]
    if is_pmi:
        del options["model"]
    elif options["base"]:
        options["base"] = common.load_model(options["base"], "Word2Vec")
    model = (fastnlp.PmiVectors if is_pmi else fastnlp.Word2Vec).train(corpus, **options)
    format = format or ("word2vec" if output.lower().endswith(".vec") else "fastnlp")
    if format == "fastnlp":
        model.save(output)
    else:
        model.export(output, format)


def _load_vectors(path: str, required_words: Sequence[str] = ()) -> fastnlp.WordVectors:
    model = fastnlp.WordVectors.load(path)
    if unknown_words := [word for word in required_words if word not in model]:
        raise ValueError(f"{path} has no vector for {', '.join(map(repr, unknown_words))}")
    return model


@vectors.command()
@_vectors_argument
@click.argument("words", nargs=-1, required=True)
@_search_options
def similar(path: str, words: tuple[str, ...], k: int, among: int | None, as_json: bool) -> None:
    """Print the nearest neighbors of each of WORDS, with their cosines.

    \b
      fastnlp vectors similar vectors cat dog -k 5
    """
    results = _load_vectors(path, words).most_similar(words, k, among=among)
    rows = (
        {"query": query, "word": word, "score": score}
        for query, neighbors in zip(words, results, strict=True)
        for word, score in neighbors
    )
    common.print_rows(rows, as_json)


@vectors.command()
@_vectors_argument
@click.argument("words", nargs=3, metavar="A B C")
@_method_option
@_search_options
def analogy(path: str, words: tuple[str, str, str], as_json: bool, **options: Any) -> None:
    """Complete "A is to B as C is to ...".

    \b
      fastnlp vectors analogy vectors man king woman
    """
    answers = _load_vectors(path, words).analogy(*words, **options)
    common.print_rows(({"word": word, "score": score} for word, score in answers), as_json)


def _make_result_row(file: str, section: str, measure: str, result: Any) -> dict[str, object]:
    return {
        "file": file,
        "section": section,
        "measure": measure,
        "score": getattr(result, measure),
        "covered": result.covered,
        "total": result.total,
    }


@vectors.command()
@_vectors_argument
@click.option(
    "--similarity",
    multiple=True,
    metavar="FILE",
    help="A file with two words and a score on each line.",
)
@click.option(
    "--analogies", multiple=True, metavar="FILE", help="A file with four words on each line."
)
@click.option(
    "--synonyms",
    multiple=True,
    metavar="FILE",
    help="A file with a word, its synonym and the wrong choices on each line.",
)
@_method_option
@click.option(
    "--among",
    type=int,
    metavar="N",
    default=300_000,
    show_default=True,
    help="Use only the first N words.",
)
@click.option(
    "--ignore-case/--no-ignore-case",
    default=True,
    show_default=True,
    help="Match words regardless of case.",
)
@common.json_option
def evaluate(
    path: str,
    similarity: tuple[str, ...],
    analogies: tuple[str, ...],
    synonyms: tuple[str, ...],
    method: Any,
    as_json: bool,
    **options: Any,
) -> None:
    """Evaluate VECTORS. Each of the three file options can be repeated.

    \b
      fastnlp vectors evaluate vectors --similarity wordsim353.tsv --analogies questions-words.txt
    """
    if not (similarity or analogies or synonyms):
        raise click.UsageError(
            "at least one of --similarity, --analogies and --synonyms is required"
        )
    model = _load_vectors(path)

    def generate_rows() -> Iterator[dict[str, object]]:
        for file in similarity:
            yield _make_result_row(
                file, "all", "spearman", model.evaluate_similarity(file, **options)
            )
        for file in analogies:
            overall = model.evaluate_analogies(file, method=method, **options)
            for section, result in [*overall.sections.items(), ("all", overall)]:
                if section:
                    yield _make_result_row(file, section, "accuracy", result)
        for file in synonyms:
            yield _make_result_row(
                file, "all", "accuracy", model.evaluate_synonyms(file, **options)
            )

    # The list makes an error in any file occur before the first row is printed.
    common.print_rows(list(generate_rows()), as_json, header=True)
