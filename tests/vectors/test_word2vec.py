"""Training word2vec. The core tests that its parallel partitions cannot race."""

import random
from collections import Counter

import numpy as np
import pytest

import fastnlp
from fastnlp import Notice, Tokenizer, Word2Vec, _core
from fastnlp._preprocessor import make_preprocessor
from tests.reference import vectors as reference

pytestmark = pytest.mark.filterwarnings("ignore:words rarer than", "ignore:.*undertrained")
KEEP_ALL_WORDS = {"sample": 0, "min_count": 1}
ARCHITECTURES = ["skipgram", "cbow"]
LOSSES = ["negative", "hierarchical", "softmax"]


@pytest.fixture(scope="module")
def topic_texts():
    """Each text has words from one of six topics. A word starts with the letter of its topic."""
    rng = random.Random(0)
    topics = [[f"{letter}{rank}" for rank in range(12)] for letter in "abcdef"]
    return [" ".join(rng.choices(rng.choice(topics), k=9)) for _ in range(3000)]


def assert_neighbors_share_topics(vectors):
    for word, neighbors in zip(
        vectors, vectors.most_similar(vectors.vocabulary, k=11), strict=True
    ):
        assert {neighbor[0] for neighbor, _ in neighbors} == {word[0]}


def make_model(weights, counts, **options):
    """Creates a model of the words "0", "1" and so on. `weights` stacks its two matrices."""
    words = list(map(str, range(len(counts))))
    matrix, context_matrix = weights.astype("f4").reshape(2, -1)
    preprocessor = make_preprocessor("whitespace", False)
    metadata = {"dim": weights.shape[2], **options}
    return Word2Vec(
        _core.Vectors.from_arrays(
            "word2vec", words, matrix, context_matrix, counts, preprocessor, metadata
        )
    )


def make_random_weights(word_count, dim):
    weights = np.random.default_rng(dim).normal(size=(2, word_count, dim)) / dim**0.3
    return weights.astype("f4").astype("f8")


def compute_softmax_loss(scores, word):
    return np.logaddexp.reduce(scores) - scores[word]


def assert_update_follows_gradient(
    base, weights, record, window, compute_loss, rate=1e-4, **options
):
    """At a small learning rate, a pass over one record is one step of gradient descent."""
    architecture = base.options["model"]
    trained = Word2Vec.train(
        [list(map(str, record))],
        base=base,
        window=window,
        dynamic_window=False,
        epochs=1,
        learning_rate=rate,
        min_learning_rate=rate,
        **KEEP_ALL_WORDS,
        **options,
    )

    def compute_losses(weights):
        return reference.compute_losses(*weights, [record], window, architecture, compute_loss)

    expected = -reference.estimate_gradient(lambda weights: compute_losses(weights).sum(), weights)
    if architecture == "cbow":
        expected[0] *= len(record) - 1  # Each neighbor receives the mean's undivided update.
    # The `context_matrix` property is unavailable with the hierarchical loss.
    context_matrix = np.asarray(trained._native.context_matrix)
    updated = np.array([trained.matrix.ravel(), context_matrix]).reshape(weights.shape)
    assert abs(expected).max() > 0.1
    np.testing.assert_allclose(
        (updated - weights) / rate, expected, atol=0.03 * abs(expected).max()
    )
    assert trained.losses == pytest.approx([compute_losses(weights).mean()], rel=2e-3)


@pytest.mark.parametrize("dim", [3, 16, 139])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("loss", ["hierarchical", "softmax"])
def test_softmax_update_follows_the_gradient(loss, architecture, dim):
    counts = [90, 40, 20, 9, 4, 2, 1, 1]
    paths = reference.build_huffman_paths(counts)

    def compute_hierarchical_loss(scores, word):
        return sum(np.logaddexp(0, -sign * scores[node]) for node, sign in paths[word])

    weights = make_random_weights(8, dim)
    base = make_model(weights, counts, model=architecture, loss=loss)
    window = None if architecture == "cbow" else 2
    compute_loss = compute_softmax_loss if loss == "softmax" else compute_hierarchical_loss
    assert_update_follows_gradient(base, weights, [7, 0, 3, 6, 1], window, compute_loss, lanes=1)


@pytest.mark.parametrize("negative", [1, 5, 14])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_negative_sampling_update_follows_the_gradient(architecture, negative):
    # At this exponent every sample is word 0, which is never a negative sample for itself.
    options = {"negative": negative, "noise_exponent": 4, "lanes": 1}
    record = [0] * 12 + [*range(1, 21)]

    def compute_loss(scores, word):
        return np.logaddexp(0, -scores[word]) + (word != 0) * negative * np.logaddexp(0, scores[0])

    weights = make_random_weights(21, 5) / 4
    base = make_model(weights, [1] * 21, model=architecture, loss="negative")
    assert_update_follows_gradient(base, weights, record, None, compute_loss, rate=1e-5, **options)


def test_updates_of_two_partitions_sum_to_the_gradient():
    weights = make_random_weights(8, 20)
    base = make_model(weights, [1] * 8, model="skipgram", loss="softmax")
    assert_update_follows_gradient(base, weights, [7, 0], 3, compute_softmax_loss, lanes=8)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("loss", LOSSES)
def test_training_learns_topics_independently_of_threads_and_memory(
    topic_texts, serialize_model, architecture, loss
):
    options = {"model": architecture, "loss": loss, "dim": 20, **KEEP_ALL_WORDS}
    vectors = Word2Vec.train(topic_texts, threads=1, **options)
    assert_neighbors_share_topics(vectors)
    assert vectors.losses[-1] < vectors.losses[0]
    expected = serialize_model(vectors)
    for limits in ({"threads": 2}, {"threads": 11}, {"memory": "1MB"}):
        assert serialize_model(Word2Vec.train(iter(topic_texts), **limits, **options)) == expected
    assert (Word2Vec.train(topic_texts, seed=1, **options).matrix != vectors.matrix).any()


def test_corpus_spilled_to_disk_gives_the_same_model(large_file, serialize_model, tmp_path):
    options = {"dim": 8, "epochs": 2, "sample": 1e-3}
    spilled = Word2Vec.train(large_file, memory="2MB", temp_dir=tmp_path, **options)
    in_memory = Word2Vec.train(large_file, threads=5, **options)
    assert serialize_model(spilled) == serialize_model(in_memory)


def test_long_record_is_trained_to_its_end(topic_texts):
    filler = [f"x{position % 40_000}" for position in range(200_000)]
    record = " ".join([*filler, *sorted(topic_texts)])
    vectors = Word2Vec.train([record], dim=20, window=3, **KEEP_ALL_WORDS)
    assert all(word[0] == "f" for word, _ in vectors.most_similar("f0"))
    assert abs(vectors.context_matrix).max(axis=1).min() > 0


def test_window_can_span_a_record_of_limited_length(topic_texts):
    assert_neighbors_share_topics(
        Word2Vec.train(topic_texts, window=None, dim=20, **KEEP_ALL_WORDS)
    )
    with pytest.raises(ValueError, match="10001 tokens"):
        Word2Vec.train(["a b " * 5000 + "c"], window=None)


def test_vocabulary_is_lowercased_filtered_and_sorted_by_count(train_sentences):
    texts = [text.upper() for text in train_sentences]
    with pytest.warns(Notice, match=r"`min_count` \(5\) left out"):
        vectors = Word2Vec.train(texts, dim=7, epochs=1, lowercase=True)
    word_counts = Counter(" ".join(texts).lower().split())
    expected = [(word, count) for word, count in word_counts.most_common() if count >= 5]
    assert list(zip(vectors, vectors.counts.tolist(), strict=True)) == expected
    assert vectors.matrix.shape == vectors.context_matrix.shape == (len(expected), 7)
    assert vectors.index("THE") == vectors.vocabulary.index("the")


def test_embed_uses_the_subword_tokenizer_from_training(train_sentences):
    tokenizer = Tokenizer.train(train_sentences, vocab_size=400)
    vectors = Word2Vec.train(train_sentences, tokenizer=tokenizer, dim=4, epochs=1, min_count=1)
    expected = vectors[tokenizer.tokenize("the classes")].mean(axis=0)
    np.testing.assert_allclose(vectors.embed("the classes"), expected, atol=1e-6)


def test_small_corpus_notice_recommends_epochs(topic_texts):
    with pytest.warns(Notice, match="only 27,000 tokens.*try epochs=38"):
        Word2Vec.train(topic_texts, dim=2, epochs=1, **KEEP_ALL_WORDS)


def test_subsampling_keeps_the_fraction_from_its_formula():
    # At a tiny learning rate, a word's context vector is proportional to its number of predictions.
    rate = 1e-8
    weights = np.array([np.ones((2, 1)), np.zeros((2, 1))])
    base = make_model(weights, [1, 1], model="cbow", loss="negative")
    vectors = Word2Vec.train(
        ["0 " * 100_000],
        base=base,
        sample=0.01,
        min_count=1,
        epochs=1,
        lanes=1,
        learning_rate=rate,
        min_learning_rate=rate,
    )
    kept_fraction = vectors.context_matrix[0, 0] / (rate / 2) / 100_000
    assert kept_fraction == pytest.approx(0.1 + 0.01, rel=0.03)


def test_training_continues_from_a_saved_model(topic_texts, tmp_path):
    base_texts = [text for text in topic_texts if text[0] != "f"]
    Word2Vec.train(base_texts, dim=20, model="cbow", **KEEP_ALL_WORDS).save(tmp_path / "base")
    base = fastnlp.load(tmp_path / "base")
    new_texts = [text for text in topic_texts if text[0] in "ef"]
    continued = Word2Vec.train(new_texts, base=base, **KEEP_ALL_WORDS)
    assert continued.vocabulary[: len(base)] == base.vocabulary and len(continued) == len(base) + 12
    assert_neighbors_share_topics(continued)
    assert continued.options["model"] == "cbow"
    assert (continued["a0"] == base["a0"]).all() and (continued["e0"] != base["e0"]).any()
    assert continued.counts[continued.index("e0")] == 2 * base.counts[base.index("e0")]
    with pytest.raises(ValueError, match="`base` has dim=20"):
        Word2Vec.train(topic_texts, base=base, dim=30)


def test_hierarchical_loss_adds_no_words_to_a_base(topic_texts):
    base = Word2Vec.train(topic_texts, loss="hierarchical", dim=20, **KEEP_ALL_WORDS)
    with pytest.warns(Notice, match="outside the vocabulary of `base` left out: 1"):
        continued = Word2Vec.train(["a0 new a1"] * 9, base=base, **KEEP_ALL_WORDS)
    assert continued.vocabulary == base.vocabulary and continued.losses[0] < 1.5 * base.losses[-1]
    with pytest.raises(ValueError, match="hierarchical"):
        _ = continued.context_matrix


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("rate", [5, 1e6])
def test_divergence_is_an_error(topic_texts, architecture, loss, rate):
    with pytest.raises(ValueError, match=f"diverged with a `learning_rate` of {rate:.0f};"):
        Word2Vec.train(
            topic_texts, model=architecture, loss=loss, learning_rate=rate, **KEEP_ALL_WORDS
        )


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("window", [5, None])
def test_partitions_do_not_overshoot_on_a_tiny_vocabulary(loss, window):
    rng = random.Random(0)
    texts = [rng.choices("abc", [8, 1, 1], k=60) for _ in range(1000)]
    parallel, sequential = (
        Word2Vec.train(texts, loss=loss, window=window, lanes=lanes, **KEEP_ALL_WORDS)
        for lanes in (32, 1)
    )
    assert parallel.losses[-1] < 1.1 * sequential.losses[-1]


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ([], {}, "empty"),
        (["a b"], {}, r"only words rarer than `min_count` \(5\)"),
        (["a a"], KEEP_ALL_WORDS, "two distinct words"),
        (["a", "b"], KEEP_ALL_WORDS, "no record has two words"),
        (["a b"], {"min_count": 1}, "set `sample` to 0"),
        (
            [" ".join(map(str, range(20_001)))],
            {"loss": "softmax", **KEEP_ALL_WORDS},
            "at most 20000",
        ),
        (["a b c"], {"dim": 65_536, "memory": "1MB", **KEEP_ALL_WORDS}, "need 2 MB"),
        (["a b"], {"dim": 0}, "dim must be"),
        (["a b"], {"lanes": 33}, "lanes must be at most 32"),
        (["a b"], {"model": "glove"}, "model must be"),
        (["a b"], {"learning_rate": float("nan")}, "learning_rate must be"),
    ],
)
def test_invalid_input_raises_value_error(texts, options, message):
    with pytest.raises(ValueError, match=message):
        Word2Vec.train(texts, **options)
