"""`fastnlp classify`: text classification."""

from typing import Any

import click

import fastnlp

from . import common

_MODEL_CLASSES = {"logistic": "LogisticRegression", "bayes": "NaiveBayes", "fasttext": "FastText"}
#: The options that the linear models take as `**features`.
_FEATURE_OPTIONS = frozenset(
    {"ngrams", "char_ngrams", "min_count", "max_features", "buckets", "tokenizer", "lowercase"}
)


def _parse_ngram_sizes(
    _context: click.Context, _parameter: click.Parameter, text: str | None
) -> int | tuple[int, ...] | None:
    if text is None:
        return None
    try:
        sizes = tuple(map(int, text.split("-")))
    except ValueError:
        raise click.BadParameter(
            f"{text!r} is not a size such as 2, or a range such as 3-5"
        ) from None
    return sizes[0] if len(sizes) == 1 else sizes


@click.group()
def classify() -> None:
    """Text classification.

    Labeled FILES have label<TAB>text or __label__ lines, or are CSV, TSV, JSONL or Parquet. MODEL
    may be fastText's .bin or .ftz file.
    """


@classify.command()
@common.output_option
@click.option(
    "--model",
    type=click.Choice(list(_MODEL_CLASSES)),
    default="logistic",
    show_default=True,
    help="The classifier: logistic regression, naive Bayes or fastText.",
)
@common.label_option
@click.option(
    "--ngrams",
    metavar="N",
    callback=_parse_ngram_sizes,
    help="The maximum size of word n-grams, or a range such as 2-3.  [default: 1; 2 for fasttext]",
)
@click.option(
    "--char-ngrams",
    metavar="MIN-MAX",
    callback=_parse_ngram_sizes,
    help="The sizes of character n-grams, such as 3-5.  [default: none]",
)
@click.option(
    "--min-count",
    type=int,
    help="The minimum number of texts that contain a feature; for fasttext, the minimum count of "
    "a word.  [default: 1]",
)
@click.option("--max-features", type=int, help="Keep only this many of the most frequent features.")
@click.option("--buckets", type=int, help="Hash the features into this many buckets.")
@click.option(
    "--class-weight",
    type=click.Choice(["balanced"]),
    help="Give every class the same total weight.",
)
@click.option(
    "--weighting",
    type=click.Choice(["tfidf", "counts", "binary"]),
    help="For logistic: how feature counts are weighted.  [default: tfidf]",
)
@click.option("--l1", type=float, help="For logistic: the L1 regularization.  [default: 0]")
@click.option("--l2", type=float, help="For logistic: the L2 regularization.  [default: 0.05]")
@click.option(
    "--algorithm",
    type=click.Choice(["auto", "lbfgs", "sgd"]),
    help="For logistic: the optimizer. auto uses L-BFGS if it fits in memory.  [default: auto]",
)
@click.option(
    "--event-model",
    type=click.Choice(["multinomial", "bernoulli", "complement"]),
    help="For bayes: the event model.  [default: multinomial]",
)
@click.option(
    "--smoothing", type=float, help="For bayes: the value added to each count.  [default: 0.1]"
)
@click.option(
    "--dim",
    type=int,
    help="For fasttext: the vector dimension.  [default: from the number of labels]",
)
@click.option(
    "--loss",
    type=click.Choice(["softmax", "ova", "hs"]),
    help="For fasttext: softmax, one-vs-all or hierarchical softmax.  [default: softmax]",
)
@click.option(
    "--learning-rate",
    type=float,
    help="For fasttext: use fastText's plain SGD at this rate.  [default: adaptive updates]",
)
@click.option(
    "--epochs",
    type=int,
    help="The number of passes over the texts.  [default: 10 for sgd; from the number of texts "
    "for fasttext]",
)
@click.option("--seed", type=int, help="The random seed.  [default: 0]")
@click.option(
    "--tokenizer",
    metavar="NAME|FILE",
    callback=common.resolve_tokenizer,
    default="words",
    show_default=True,
    help="How to split text into tokens: words, whitespace, chars, or the file of a subword "
    "tokenizer.",
)
@click.option(
    "--lowercase/--no-lowercase",
    default=True,
    show_default=True,
    help="Convert text to lowercase, in training and whenever the model is used.",
)
@common.spill_options
@common.job_options
@common.with_executor
@common.with_corpus
def train(corpus: fastnlp.Corpus, output: str, model: str, **options: Any) -> None:
    """Train a classifier on labeled FILES.

    \b
      fastnlp classify train reviews.csv -o sentiment
      fastnlp classify train lines.txt --model fasttext --char-ngrams 2-4 -o languages
    """
    common.check_output(output, corpus.paths)
    train_model = getattr(fastnlp, _MODEL_CLASSES[model]).train
    options = common.drop_unset_options(options)
    # These options are supported although the signature of `train_model` does not name them.
    implicit_names = set() if model == "fasttext" else set(_FEATURE_OPTIONS)
    if model == "bayes":
        implicit_names.add("event_model")
    unsupported = common.find_unsupported_options(options.keys() - implicit_names, train_model)
    common.reject_options(unsupported, f"--model {model}")
    if model == "fasttext" and isinstance(options.get("ngrams"), tuple):
        raise click.UsageError("with --model fasttext, --ngrams is one number: the maximum size")
    if "event_model" in options:
        options["model"] = options.pop("event_model")
    train_model(corpus, **options).save(output)


@classify.command()
@click.argument("file")
@common.output_option
@click.option("--default", help="The label if no rule matches.  [default: that of *, or other]")
@click.option(
    "--lowercase/--no-lowercase", default=True, show_default=True, help="Ignore case in matching."
)
def rules(file: str, output: str, **options: Any) -> None:
    """Create a classifier from the rules in FILE.

    Each line has a label, a tab, and a keyword or a /pattern/.

    \b
      fastnlp classify rules rules.tsv -o router
    """
    common.check_output(output, [file])
    fastnlp.RuleClassifier(file, **options).save(output)


@classify.command()
@click.argument("model")
@click.option(
    "-k",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    help="The maximum number of labels to print for each text.",
)
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    default=0,
    help="The minimum probability of a printed label.",
)
@common.json_option
@common.job_options
@common.with_corpus
def predict(
    model: str, corpus: fastnlp.Corpus, k: int, threshold: float, as_json: bool, **options: Any
) -> None:
    """Print a line of labels and probabilities for each record of FILES.

    \b
      fastnlp classify predict lid.176.bin crawl.jsonl.gz -k 2
      fastnlp filter new.csv --step 'label sentiment' -o labeled   # adds the labels as a column
    """
    classifier = common.load_model(model, "Classifier")

    def format_prediction(ranked_labels: list[tuple[str, float]]) -> str:
        if as_json:
            labels = [label for label, _ in ranked_labels]
            probabilities = [probability for _, probability in ranked_labels]
            return common.format_json({"labels": labels, "probabilities": probabilities})
        return "\t".join([f"{label}\t{probability:.6g}" for label, probability in ranked_labels])

    def print_batch(probabilities: Any) -> None:
        predictions = classifier.rank(probabilities, k, threshold)
        click.echo("".join(f"{format_prediction(ranked)}\n" for ranked in predictions), nl=False)

    classifier.stream(corpus, print_batch, **options)


@classify.command()
@click.argument("model")
@common.label_option
@click.option("--by-label", is_flag=True, help="Print each label's precision, recall and F1.")
@common.json_option
@common.job_options
@common.with_corpus
def evaluate(
    model: str, corpus: fastnlp.Corpus, by_label: bool, as_json: bool, **options: Any
) -> None:
    """Print the accuracy of MODEL on labeled FILES.

    `fastnlp report` shows the confusion matrix.

    \b
      fastnlp classify evaluate sentiment test.csv --by-label
    """
    scores = common.load_model(model, "Classifier").evaluate(corpus, **options)
    if by_label:
        rows = ({"label": label} | metrics._asdict() for label, metrics in scores.by_label.items())
        common.print_rows(rows, as_json, header=True)
    else:
        fields = {"accuracy": scores.accuracy, "macro_f1": scores.macro_f1, "texts": scores.texts}
        common.print_fields(fields, as_json)


@classify.command()
@click.argument("model")
@click.argument("text")
@click.option(
    "-k", type=int, default=10, show_default=True, help="The maximum number of features to print."
)
@common.json_option
def explain(model: str, text: str, k: int, as_json: bool) -> None:
    """Print the label of TEXT, and the features that contribute most for and against it.

    \b
      fastnlp classify explain sentiment "not a dull moment"
    """
    classifier = common.load_model(model, "Classifier")
    label = classifier.predict(text)
    # A text without known features still gets a row, which shows its label.
    contributions = classifier.explain(text, k) or [("", 0.0)]
    rows = ({"label": label, "feature": name, "weight": weight} for name, weight in contributions)
    common.print_rows(rows, as_json)
