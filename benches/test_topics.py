"""Compares topic models with tomotopy, gensim and scikit-learn, holding out every tenth text."""

import functools
import importlib.util
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import fastnlp
from harness import Implementation, Workload, compare_with_module, read_lines, run_once

CompareBenchmark = Callable[..., None]
FindData = Callable[[str], Path]
CORE_COUNT = os.cpu_count()


@pytest.fixture(scope="module")
def corpora(data: FindData, workspace: Path) -> Callable[[str], Path]:
    @functools.cache
    def find_corpus(name: str) -> Path:
        if name == "20news-words":
            return data("topics/20news.txt")
        # Both sides get fastnlp's default vocabulary.
        texts = [line.partition("\t")[2] for line in read_lines(data("classify/imdb.train.tsv"))]
        vocabulary = set(
            filter(str.isalpha, fastnlp.PLSA.train(texts, topics=1, iterations=1).vocabulary)
        )
        lines = (
            " ".join(word for word in text.lower().split() if word in vocabulary) for text in texts
        )
        (workspace / name).write_text("\n".join(filter(None, lines)), encoding="utf-8")
        return workspace / name

    return find_corpus


def split_corpus(path: Path) -> tuple[list[str], list[str]]:
    lines = read_lines(path)
    return [line for index, line in enumerate(lines) if index % 10], lines[::10]


def split_tokens(texts: list[str], words: list[str]) -> tuple[list[str], list[list[int]]]:
    """Returns texts of each text's even-numbered known words, and the ids of its odd ones."""
    word_ids = {word: index for index, word in enumerate(words)}
    known = ([word for word in text.split() if word in word_ids] for text in texts)
    long_texts = [tokens for tokens in known if len(tokens) > 1]
    observed_texts = [" ".join(tokens[::2]) for tokens in long_texts]
    return observed_texts, [[word_ids[word] for word in tokens[1::2]] for tokens in long_texts]


def format_perplexity(doc_topic: Any, topic_word: Any, held_out_ids: list[list[int]]) -> str:
    log_probabilities = [
        np.log(proportions @ topic_word[:, words])
        for proportions, words in zip(doc_topic, held_out_ids, strict=True)
    ]
    return f"{np.exp(-np.concatenate(log_probabilities).mean()):,.0f}"


def compute_npmi(topics: list[list[str]], texts: list[str]) -> float:
    documents_by_word: dict[str, set[int]] = {word: set() for words in topics for word in words}
    for index, text in enumerate(texts):
        for word in documents_by_word.keys() & text.split():
            documents_by_word[word].add(index)

    def compute_pair_npmi(first: set[int], second: set[int]) -> float:
        joint = len(first & second) / len(texts)
        independent = len(first) * len(second) / len(texts) ** 2
        return np.log(joint / independent) / -np.log(joint) if joint else -1

    document_sets = [[documents_by_word[word] for word in words] for words in topics]
    return float(
        np.mean(
            [
                compute_pair_npmi(topic_sets[i], topic_sets[j])
                for topic_sets in document_sets
                for i in range(10)
                for j in range(i)
            ]
        )
    )


KEEP_ALL_WORDS = {"stop_words": None, "min_count": 1}


def train_gibbs(tool: str, texts: list[str], topics: int, iterations: int, seed: int = 0) -> Any:
    if tool == "fastnlp":
        options = {"topics": topics, "iterations": iterations, "beta": 0.01, "seed": seed}
        return fastnlp.LDA.train(texts, **options, **KEEP_ALL_WORDS)
    import tomotopy

    model = tomotopy.LDAModel(k=topics, seed=seed)
    for text in texts:
        model.add_doc(text.split())
    model.train(iterations, workers=CORE_COUNT)
    return model


def prepare_sampling(
    tool: str, path: Path, topics: int, iterations: dict[str, int], seeds: int
) -> Workload:
    texts = read_lines(path)

    def summarize_model(model: Any) -> tuple[float, list[list[str]]]:
        if tool == "fastnlp":
            return model.trace[-1][1], model.top_words()
        return model.ll_per_word, [list(dict(model.get_topic_words(k))) for k in range(topics)]

    def format_quality(runs: list[Any]) -> str:
        likelihood, coherence = np.mean(
            [(likelihood, compute_npmi(top_words, texts)) for likelihood, top_words in runs], axis=0
        )
        return f"{likelihood:.3f}, {coherence:.3f}"

    def run() -> list[Any]:
        return [
            summarize_model(train_gibbs(tool, texts, topics, iterations[tool], seed))
            for seed in range(seeds)
        ]

    return Workload(run, format_quality)


@pytest.mark.parametrize(
    ("corpus", "topics", "iterations", "seeds", "target"),
    [
        ("20news-words", 20, 300, 5, 3),
        ("20news-words", 100, 300, 2, 3),
        ("20news-words", 1000, 100, 1, 6),
        ("imdb-words", 50, 200, 2, 3),
    ],
)
def test_sampling(
    compare_benchmark: CompareBenchmark,
    corpora: FindData,
    corpus: str,
    topics: int,
    iterations: int,
    seeds: int,
    target: int,
) -> None:
    """fastnlp runs for the number of iterations that it needs to reach the peer's likelihood."""
    path = corpora(corpus)
    matched_iterations = iterations
    if importlib.util.find_spec("tomotopy"):
        peer = Implementation(
            "tomotopy",
            prepare_sampling,
            ["tomotopy", path, topics, {"tomotopy": iterations}, seeds],
        )
        peer_likelihood = float(run_once(peer).quality.split(",")[0])
        runs = (
            train_gibbs("fastnlp", read_lines(path), topics, 2 * iterations, seed)
            for seed in range(seeds)
        )
        trace = np.mean([model.trace for model in runs], axis=0)
        matched_iterations = int(
            next((step for step, value in trace if value >= peer_likelihood), 2 * iterations)
        )
    arguments = [path, topics, {"fastnlp": matched_iterations, "tomotopy": iterations}, seeds]
    job, name = (
        f"LDA, {topics:,} topics",
        f"{corpus}, {matched_iterations} / {iterations} iterations",
    )
    compare_with_module(
        compare_benchmark,
        job,
        name,
        prepare_sampling,
        "tomotopy",
        arguments,
        target=target,
        rounds=1,
    )


def prepare_inference(tool: str, path: Path, is_single: bool) -> Workload:
    training_texts, test_texts = split_corpus(path)
    model = train_gibbs(tool, training_texts, 100, 100)
    if tool == "fastnlp":
        words = model.vocabulary
        topic_word = model.topic_word
        infer_batch = infer_one = model.transform
    else:
        words = list(model.used_vocabs)
        topic_word = np.array([model.get_topic_word_dist(topic) for topic in range(100)])

        def infer_batch(texts: list[str]) -> Any:
            return model.infer(
                [model.make_doc(text.split()) for text in texts], workers=CORE_COUNT
            )[0]

        def infer_one(text: str) -> Any:
            return model.infer(model.make_doc(text.split()), workers=1)[0]

    texts, held_out_ids = split_tokens(test_texts, words)
    run = (lambda: list(map(infer_one, texts))) if is_single else (lambda: infer_batch(texts))
    return Workload(run, lambda doc_topic: format_perplexity(doc_topic, topic_word, held_out_ids))


@pytest.mark.parametrize("is_single", [False, True])
def test_inference(compare_benchmark: CompareBenchmark, corpora: FindData, is_single: bool) -> None:
    job = "topics of new documents" + ", one a call" * is_single
    arguments = [corpora("20news-words"), is_single]
    compare_with_module(
        compare_benchmark,
        job,
        "20news-words",
        prepare_inference,
        "tomotopy",
        arguments,
        target=3,
        rounds=3,
    )


def prepare_online(tool: str, path: Path) -> Workload:
    training_texts, test_texts = split_corpus(path)

    def train_fastnlp() -> Any:
        model = fastnlp.LDA.train(training_texts, method="online", epochs=1, **KEEP_ALL_WORDS)
        return model.vocabulary, model.topic_word, model.transform

    def train_gensim() -> Any:
        from gensim import corpora, models

        words = corpora.Dictionary(map(str.split, training_texts))
        bags = [words.doc2bow(text.split()) for text in training_texts]
        model = models.LdaModel(bags, 100, words, passes=3, eval_every=None, random_state=0)

        def transform(texts: list[str]) -> Any:
            counts = model.inference([words.doc2bow(text.split()) for text in texts])[0]
            return counts / counts.sum(axis=1, keepdims=True)

        return [words[index] for index in range(len(words))], model.get_topics(), transform

    def train_sklearn() -> Any:
        from sklearn.decomposition import LatentDirichletAllocation
        from sklearn.feature_extraction.text import CountVectorizer

        words = CountVectorizer(analyzer=str.split, dtype=np.float32)
        model = LatentDirichletAllocation(100, learning_method="online", max_iter=3, random_state=0)
        topic_word = model.fit(words.fit_transform(training_texts)).components_
        topic_word = topic_word / topic_word.sum(axis=1, keepdims=True)
        return (
            words.get_feature_names_out(),
            topic_word,
            lambda new_texts: model.transform(words.transform(new_texts)),
        )

    def format_quality(result: Any) -> str:
        vocabulary, topic_word, transform = result
        texts, held_out_ids = split_tokens(test_texts, vocabulary)
        return format_perplexity(transform(texts), topic_word, held_out_ids)

    return Workload(
        {"fastnlp": train_fastnlp, "gensim": train_gensim, "sklearn": train_sklearn}[tool],
        format_quality,
    )


@pytest.mark.parametrize("peer", ["gensim", "sklearn"])
def test_online(compare_benchmark: CompareBenchmark, corpora: FindData, peer: str) -> None:
    job, arguments = f"online LDA, against {peer}", [corpora("20news-words")]
    compare_with_module(
        compare_benchmark, job, "20news-words", prepare_online, peer, arguments, target=10, rounds=1
    )


def prepare_lsa(tool: str, path: Path) -> Workload:
    texts = read_lines(path)
    if tool == "fastnlp":
        return Workload(
            lambda: fastnlp.LSA.train(texts, **KEEP_ALL_WORDS),
            lambda model: format_variance(model.singular_values),
        )
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    def run() -> Any:
        model = TruncatedSVD(100, random_state=0)
        model.fit_transform(
            TfidfVectorizer(sublinear_tf=True, dtype=np.float32).fit_transform(texts)
        )
        return model

    return Workload(run, lambda model: format_variance(model.singular_values_))


def format_variance(values: Any) -> str:
    return f"{(values**2).sum():,.0f}"


def prepare_plsa(tool: str, path: Path) -> Workload:
    from sklearn.decomposition import NMF
    from sklearn.feature_extraction.text import CountVectorizer

    texts = read_lines(path)

    def format_likelihood(doc_topic: Any, topic_word: Any, words: Any) -> str:
        counts = CountVectorizer(analyzer=str.split, vocabulary=words).transform(texts)
        total = 0
        for proportions, row in zip(doc_topic, counts, strict=True):
            probabilities = (
                proportions @ topic_word[:, row.indices] / (proportions @ topic_word.sum(axis=1))
            )
            total += row.data @ np.log(probabilities.clip(1e-12))
        return f"{total / counts.sum():.3f}"

    def train_sklearn() -> Any:
        words = CountVectorizer(analyzer=str.split, dtype=np.float32)
        model = NMF(20, solver="mu", beta_loss="kullback-leibler", max_iter=100, random_state=0)
        return model.fit_transform(words.fit_transform(texts)), model.components_, words.vocabulary_

    def train_fastnlp() -> Any:
        model = fastnlp.PLSA.train(texts, topics=20, **KEEP_ALL_WORDS)
        return model.doc_topic, model.topic_word, model.vocabulary

    return Workload(
        train_fastnlp if tool == "fastnlp" else train_sklearn,
        lambda result: format_likelihood(*result),
    )


@pytest.mark.parametrize("corpus", ["20news-words", "imdb-words"])
@pytest.mark.parametrize(
    ("prepare", "target", "rounds"), [(prepare_lsa, 3, 5), (prepare_plsa, 10, 1)]
)
def test_factorization(
    compare_benchmark: CompareBenchmark,
    corpora: FindData,
    corpus: str,
    prepare: Any,
    target: int,
    rounds: int,
) -> None:
    job = "LSA, 100 topics" if prepare is prepare_lsa else "PLSA, 20 topics"
    compare_with_module(
        compare_benchmark,
        job,
        corpus,
        prepare,
        "sklearn",
        [corpora(corpus)],
        target=target,
        rounds=rounds,
    )
