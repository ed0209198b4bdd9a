"""`fastnlp lm`: language models and n-gram counts."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any

import click

import fastnlp

from . import common, neural


def _make_list_parser[Number: (int, float)](
    number_type: type[Number],
) -> Callable[[click.Context, click.Parameter, str | None], list[Number] | None]:
    """Returns a click callback that parses numbers separated by commas or spaces."""

    def parse_list(
        _context: click.Context, _parameter: click.Parameter, text: str | None
    ) -> list[Number] | None:
        if text is None:
            return None
        try:
            return [number_type(item) for item in text.replace(",", " ").split()]
        except ValueError:
            raise click.BadParameter(f"{text!r} is not a list of numbers such as 0,0,1") from None

    return parse_list


counting_options = common.combine_options(
    click.option("--order", type=int, help="The length of the longest n-grams.  [default: 5]"),
    common.preprocessing_options,
    click.option(
        "--min-count", type=int, default=1, help="Replace less frequent words with <unk>."
    ),
    click.option(
        "--vocab-size",
        type=int,
        help="Keep this many of the most frequent words, and replace all others with <unk>.",
    ),
    click.option(
        "--vocabulary",
        metavar="FILE",
        help="Keep the words in this file, and replace all others with <unk>.",
    ),
    common.spill_options,
    common.job_options,
)
format_option = click.option(
    "--format",
    type=click.Choice(["fastnlp", "arpa"]),
    help="The format of the output file.  [default: arpa if its extension is .arpa]",
)
marker_options = common.combine_options(
    click.option("--bos/--no-bos", default=True, help="Whether each text starts a sentence."),
    click.option("--eos/--no-eos", default=True, help="Whether each text ends a sentence."),
)
ngram_length_option = click.option(
    "--order", type=int, help="The length of the n-grams.  [default: the highest order]"
)


def _is_arpa(output: str, format: str | None) -> bool:
    if format:
        return format == "arpa"
    return bool(re.search(r"\.arpa(\.(gz|bz2|xz|zst))?$", output.lower()))


def _write_model(model: Any, output: str, format: str | None, options: dict[str, Any]) -> None:
    if _is_arpa(output, format):
        model.export(output, "arpa", threads=options["threads"], progress=options["progress"])
    else:
        model.save(output, progress=options["progress"])


def _load_merged_counts(paths: Sequence[str], options: dict[str, Any]) -> fastnlp.NgramCounts:
    parts: list[fastnlp.NgramCounts] = [common.load_model(path, "NgramCounts") for path in paths]
    if len(parts) == 1:
        return parts[0]
    return fastnlp.NgramCounts.merge(
        parts, **{name: options.get(name) for name in ("memory", "temp_dir", "progress")}
    )


@click.group()
def lm() -> None:
    """Language models and n-gram counts.

    MODEL is a fastnlp model, an ARPA file, a KenLM binary file or a GPT-2 directory.
    """


@lm.command()
@common.output_option
@format_option
@click.option(
    "--smoothing",
    type=click.Choice(["kneser-ney", "absolute", "add-k", "mle", "stupid-backoff"]),
    default="kneser-ney",
    show_default=True,
    help="The method of estimating probabilities from counts.",
)
@click.option(
    "--prune",
    metavar="T1,T2,...",
    callback=_make_list_parser(int),
    help="Drop the n-grams that have at most this count. Give one threshold for each order, or a "
    "single threshold for all orders above 1.",
)
@click.option("--k", type=float, help="The pseudocount of add-k smoothing.  [default: 1]")
@click.option(
    "--discount",
    type=float,
    help="The amount that absolute discounting subtracts from each count.  [default: estimated]",
)
@click.option("--alpha", type=float, help="The factor of stupid-backoff.  [default: 0.4]")
@click.option("--from-counts", is_flag=True, help="Read FILES as counts from `fastnlp lm count`.")
@neural.neural_lm_options
@counting_options
@common.with_executor
@common.with_corpus
def train(
    corpus: fastnlp.Corpus,
    output: str,
    format: str | None,
    from_counts: bool,
    prune: list[int] | None,
    **options: Any,
) -> None:
    """Train a model on FILES, which have one sentence in each record.

    \b
      fastnlp lm train corpus.txt.gz -o model
      fastnlp lm train 'crawl/*.jsonl.zst' --order 4 --prune 0,0,1 --memory 4GB -o model.arpa
      fastnlp lm train corpus.txt --architecture lstm --validation dev.txt -o lstm
    """
    common.check_output(output, [*corpus.paths, options["vocabulary"]])
    if network_options := neural.pop_neural_options(options):
        if _is_arpa(output, format):
            raise click.UsageError("a neural model cannot be written as ARPA")
        neural.train_neural_lm(corpus, output, options | network_options)
        return
    source = _load_merged_counts(list(map(str, corpus.paths)), options) if from_counts else corpus
    thresholds = prune[0] if prune and len(prune) == 1 else prune
    model = fastnlp.NgramLM.train(source, prune=thresholds, **options)
    _write_model(model, output, format, options)


@lm.command()
@click.argument("model_path", metavar="MODEL")
@marker_options
@common.json_option
@common.job_options
@common.with_corpus
def score(
    model_path: str, corpus: fastnlp.Corpus, as_json: bool, bos: bool, eos: bool, **options: Any
) -> None:
    """Print the natural log probability of each record of FILES.

    With --json, also print its perplexity and its numbers of tokens and unknown words.

    \b
      fastnlp lm score model other.txt
    """

    def print_batch(batch: fastnlp.lm.RecordScores) -> None:
        if as_json:
            names = ("log_prob", "perplexity", "tokens", "oov")
            rows = zip(*(getattr(batch, name).tolist() for name in names), strict=True)
            lines = "".join(
                common.format_json(dict(zip(names, row, strict=True))) + "\n" for row in rows
            )
        else:
            lines = "%.6f\n" * len(batch.log_prob) % tuple(batch.log_prob.tolist())
        click.echo(lines.encode(), nl=False)

    model = common.load_model(model_path, "LanguageModel", **options)
    model.stream_scores(corpus, print_batch, bos=bos, eos=eos, **options)


@lm.command()
@click.argument("model_path", metavar="MODEL")
@common.json_option
@common.job_options
@common.with_corpus
def evaluate(model_path: str, corpus: fastnlp.Corpus, as_json: bool, **options: Any) -> None:
    """Print the perplexity of FILES, with and without unknown words.

    \b
      fastnlp lm evaluate model test.txt
    """
    model = common.load_model(model_path, "LanguageModel", **options)
    common.print_fields(dataclasses.asdict(model.evaluate(corpus, **options)), as_json)


@lm.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("text")
@marker_options
@common.json_option
def explain(model_path: str, text: str, bos: bool, eos: bool, as_json: bool) -> None:
    """Print each token of TEXT with its log probability, matched order and unknown-word flag.

    \b
      fastnlp lm explain model "the cat sat"
    """
    model = common.load_model(model_path, "LanguageModel")
    scores = model.token_scores(text, bos=bos, eos=eos)
    tokens = [token for token in model.tokenize(text) if token not in ("<s>", "</s>")]
    columns = {
        "token": tokens + ["</s>"] * eos,
        "log_prob": scores.log_probs.tolist(),
        "order": scores.orders.tolist(),
        "oov": scores.oov.tolist(),
    }
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    common.print_rows(rows, as_json, header=True)


@lm.command("next")
@click.argument("model_path", metavar="MODEL")
@click.argument("context", default="")
@click.option("-k", type=int, default=10, show_default=True, help="The number of tokens to print.")
@common.json_option
def print_next_words(model_path: str, context: str, k: int, as_json: bool) -> None:
    """Print the most probable tokens after CONTEXT, which is the start of a sentence.

    \b
      fastnlp lm next model "the cat" -k 5
    """
    candidates = common.load_model(model_path, "LanguageModel").next_words(context, k)
    rows = ({"token": token, "probability": probability} for token, probability in candidates)
    common.print_rows(rows, as_json)


@lm.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("prompt", default="")
@click.option(
    "-n",
    "sample_count",
    type=click.IntRange(0),
    default=1,
    show_default=True,
    help="The number of sentences.",
)
@click.option(
    "--seed",
    type=int,
    help="The random seed of the first sentence. It increases by 1 for each later sentence.",
)
@click.option(
    "--max-tokens",
    type=int,
    default=100,
    show_default=True,
    help="The maximum number of new tokens in a sentence.",
)
@click.option(
    "--temperature",
    type=float,
    default=1.0,
    show_default=True,
    help="Divide the log probabilities by this number. 0 always selects the most probable token.",
)
@click.option("--top-k", type=int, help="Sample only from this many of the most probable tokens.")
@click.option(
    "--top-p",
    type=float,
    default=1.0,
    help="Sample only from the most probable tokens that have this fraction of the probability.",
)
@common.json_option
def generate(
    model_path: str, prompt: str, sample_count: int, seed: int | None, as_json: bool, **options: Any
) -> None:
    """Sample sentences that start with PROMPT.

    \b
      fastnlp lm generate model "the cat" -n 3 --seed 0
    """
    model = common.load_model(model_path, "LanguageModel")
    seeds = (None if seed is None else seed + index for index in range(sample_count))
    rows = ({"text": model.generate(prompt, seed=seed, **options)} for seed in seeds)
    common.print_rows(rows, as_json)


@lm.command("vocabulary")
@click.argument("model_path", metavar="MODEL")
def print_vocabulary(model_path: str) -> None:
    """Print the words of a model or of counts, one on each line.

    \b
      fastnlp lm vocabulary model > words.txt
    """
    model = fastnlp.load(model_path)
    if not hasattr(model, "vocabulary"):
        raise ValueError(f"{model_path} holds a {type(model).__name__}, which has no vocabulary")
    click.echo("\n".join(model.vocabulary))


@lm.command()
@click.argument("model_path", metavar="MODEL")
@common.output_option
@format_option
@click.option(
    "--threshold",
    type=float,
    required=True,
    help="Remove each n-gram whose removal increases perplexity by a smaller fraction. Useful "
    "values are from 1e-9 to 1e-6.",
)
@common.job_options
def prune(
    model_path: str, output: str, format: str | None, threshold: float, **options: Any
) -> None:
    """Make MODEL smaller by entropy pruning.

    \b
      fastnlp lm prune model --threshold 1e-8 -o small
    """
    common.check_output(output, [model_path])
    pruned = common.load_model(model_path, "NgramLM", **options).prune(threshold, **options)
    _write_model(pruned, output, format, options)


@lm.command()
@click.argument("model_paths", metavar="MODELS...", nargs=-1, required=True)
@common.output_option
@format_option
@click.option("--tune", metavar="FILE", help="Learn the weights on this held-out text.")
@click.option(
    "--weights",
    metavar="W1,W2,...",
    callback=_make_list_parser(float),
    help="The weight of each model.  [default: equal]",
)
@click.option(
    "--merge",
    is_flag=True,
    help="Make one back-off model, which approximates the mixture. ARPA output requires this.",
)
@common.reading_options
@common.job_options
def mix(
    model_paths: tuple[str, ...],
    output: str,
    format: str | None,
    tune: str | None,
    weights: list[float] | None,
    merge: bool,
    **options: Any,
) -> None:
    """Interpolate MODELS linearly, and print their weights.

    \b
      fastnlp lm mix news.lm web.lm --tune dev.txt -o mixed.lm
    """
    if tune and weights:
        raise click.UsageError("give either --tune or --weights")
    if _is_arpa(output, format) and not merge:
        raise click.UsageError("ARPA can only approximate a mixture; add --merge to accept that")
    held_out = common.make_corpus([tune or "-"], options)
    common.check_output(output, [*model_paths, *(held_out.paths if tune else [])])
    models = [common.load_model(path, "LanguageModel", **options) for path in model_paths]
    if tune:
        mixture = fastnlp.MixtureLM.tune(models, held_out, **options)
    else:
        mixture = fastnlp.MixtureLM(models, weights)
    _write_model(mixture.to_ngram(**options) if merge else mixture, output, format, options)
    for path, weight in zip(model_paths, mixture.weights, strict=True):
        click.echo(f"{weight:.6f}\t{path}", err=output == "-")


@lm.command()
@common.output_option
@counting_options
@common.with_executor
@common.with_corpus
def count(corpus: fastnlp.Corpus, output: str, order: int | None, **options: Any) -> None:
    """Count the n-grams of FILES. `fastnlp export` converts counts to text.

    \b
      fastnlp lm count corpus.txt.gz --order 3 -o counts
    """
    common.check_output(output, [*corpus.paths, options["vocabulary"]])
    counts = fastnlp.NgramCounts.train(corpus, order=5 if order is None else order, **options)
    counts.save(output, progress=options["progress"])


@lm.command()
@click.argument("counts_paths", metavar="COUNTS...", nargs=-1, required=True)
@common.output_option
@common.spill_options
def merge(counts_paths: tuple[str, ...], output: str, **options: Any) -> None:
    """Add the n-gram counts in the files COUNTS.

    \b
      fastnlp lm merge first second -o counts
    """
    common.check_output(output, counts_paths)
    _load_merged_counts(counts_paths, options).save(output)


@lm.command("frequency")
@click.argument("counts_path", metavar="COUNTS")
@click.argument("ngrams", nargs=-1)
@click.option(
    "-k", type=int, default=10, show_default=True, help="The number of frequent n-grams to print."
)
@ngram_length_option
@common.json_option
def print_frequencies(
    counts_path: str, ngrams: tuple[str, ...], k: int, order: int | None, as_json: bool
) -> None:
    """Print the count of each of NGRAMS, or else the most frequent n-grams.

    \b
      fastnlp lm frequency counts "the cat" "a dog"
      fastnlp lm frequency counts --order 2 -k 20
    """
    counts = common.load_model(counts_path, "NgramCounts")
    if ngrams:
        rows = [(ngram, counts[ngram]) for ngram in ngrams]
    else:
        rows = [(" ".join(tokens), count) for tokens, count in counts.most_common(k, order=order)]
    common.print_rows(({"ngram": ngram, "count": count} for ngram, count in rows), as_json)


@lm.command("held-out")
@click.argument("counts_path", metavar="COUNTS")
@ngram_length_option
@click.option(
    "--max-count",
    type=int,
    default=9,
    show_default=True,
    help="The highest training count in the table.",
)
@common.json_option
@common.job_options
@common.with_corpus
def print_held_out_table(
    counts_path: str, corpus: fastnlp.Corpus, as_json: bool, **options: Any
) -> None:
    """Print the Church and Gale table: the mean count in FILES for each count in COUNTS.

    \b
      fastnlp lm held-out counts test.txt
    """
    table = common.load_model(counts_path, "NgramCounts").held_out_table(corpus, **options)
    common.print_rows(map(dataclasses.asdict, table), as_json, header=True)


@lm.command()
@click.argument("model_path", metavar="MODEL")
@common.output_option
@click.option(
    "--bits",
    type=int,
    help="Quantize each probability and back-off weight to this many bits, such as 8.  "
    "[default: exact]",
)
@click.option("--kenlm", is_flag=True, help="Write a KenLM trie file instead of a fastnlp model.")
@common.job_options
def compact(model_path: str, output: str, kenlm: bool, **options: Any) -> None:
    """Convert an n-gram MODEL to a bit-packed trie, which is smaller.

    \b
      fastnlp lm compact model --bits 8 -o small
    """
    common.check_output(output, [model_path])
    model = common.load_model(model_path, "NgramLM").compact(**options)
    if kenlm:
        model.export(output)
    else:
        model.save(output)
