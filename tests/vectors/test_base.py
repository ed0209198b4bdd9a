"""Lookup, nearest neighbors, analogies, mean vectors and plots."""

import gc
import math

import numpy as np
import pytest

import fastnlp
from fastnlp import WordVectors


@pytest.fixture(scope="module")
def unit_vectors(grid_vectors):
    return grid_vectors.matrix / np.linalg.norm(grid_vectors.matrix, axis=1, keepdims=True)


def assert_top_k(actual, vectors, expected_scores, excluded_rows):
    """Asserts that `actual` has the highest of `expected_scores`, each with the right word."""
    expected_scores = expected_scores.copy()
    expected_scores[excluded_rows] = -np.inf
    actual_scores = [score for _, score in actual]
    highest_scores = -np.sort(-expected_scores)[: len(actual)]
    np.testing.assert_allclose(actual_scores, highest_scores, rtol=1e-4, atol=1e-5)
    word_scores = [expected_scores[vectors.index(word)] for word, _ in actual]
    np.testing.assert_allclose(actual_scores, word_scores, rtol=1e-4, atol=1e-5)


def test_lookup_returns_rows_of_the_matrix(grid_vectors):
    expected = grid_vectors.matrix[1].tolist()
    assert grid_vectors["w0_1"].tolist() == expected
    assert grid_vectors[["w0_2", "w0_1"]][1].tolist() == expected
    assert "w0_1" in grid_vectors
    assert not any(word in grid_vectors for word in ("x", 3, "\ud800"))
    assert grid_vectors[[]].shape == (0, 24)
    assert grid_vectors.counts is None


def test_unknown_word_raises_key_error(grid_vectors):
    for query in (
        grid_vectors.__getitem__,
        grid_vectors.most_similar,
        lambda word: grid_vectors.analogy("w0_1", "w0_2", [word]),
    ):
        with pytest.raises(KeyError, match="zebra"):
            query("zebra")


def test_matrix_is_a_read_only_view_that_outlives_the_model(grid_vectors, tmp_path):
    grid_vectors.save(tmp_path / "model")
    matrix = fastnlp.load(tmp_path / "model").matrix
    gc.collect()
    assert (matrix == grid_vectors.matrix).all() and not matrix.flags.owndata
    with pytest.raises(ValueError, match="read-only"):
        matrix[0] = 0


@pytest.mark.parametrize(("k", "among"), [(1, None), (10, None), (10**12, 37)])
def test_neighbors_are_exact(grid_vectors, unit_vectors, k, among):
    batch_results = grid_vectors.most_similar(grid_vectors.vocabulary, k, among=among)
    for row in range(0, len(grid_vectors), 29):
        cosines = unit_vectors[:among] @ unit_vectors[row]
        excluded = [row] if row < len(cosines) else []
        assert len(batch_results[row]) == min(k, len(cosines) - len(excluded))
        assert_top_k(batch_results[row], grid_vectors, cosines, excluded)
        word_result = grid_vectors.most_similar(grid_vectors.vocabulary[row], k, among=among)
        assert_top_k(word_result, grid_vectors, cosines, excluded)
        vector_result = grid_vectors.most_similar(3 * unit_vectors[row], k, among=among)
        assert_top_k(vector_result, grid_vectors, cosines, [])
    assert len(grid_vectors.most_similar(unit_vectors[:2])) == 2
    assert grid_vectors.most_similar([]) == []


@pytest.mark.parametrize("dim", [1, 7, 40])
def test_quantized_single_queries_match_a_batch(dim):
    """The matrix has rows that are close, equal and zero, and norms of very different sizes."""
    rng = np.random.default_rng(dim)
    matrix = rng.standard_normal((600, dim)) * 10 ** rng.uniform(-6, 6, (600, 1))
    matrix[200:400] = matrix[0] * (1 + 0.02 * rng.standard_normal((200, dim)))
    matrix[7] = 0
    matrix[9] = matrix[8]
    words = [f"w{row}" for row in range(600)]
    vectors = WordVectors.from_arrays(words, matrix)
    queries = [*words[:30], *words[200:210]]
    # The first 32 single queries are not quantized, so the first case runs twice.
    for k, among in [(3, None), (3, None), (50, 300), (999, None)]:
        for query, expected in zip(
            queries, vectors.most_similar(queries, k, among=among), strict=True
        ):
            neighbors, scores = zip(*vectors.most_similar(query, k, among=among), strict=True)
            assert scores == pytest.approx([score for _, score in expected], abs=1e-6)
            assert query not in neighbors and len(set(neighbors)) == len(neighbors)
            assert vectors.similarity(query, neighbors[-1]) == pytest.approx(scores[-1], abs=1e-6)


def test_analogies_are_exact(grid_vectors, unit_vectors):
    triples = np.random.default_rng(0).integers(len(grid_vectors), size=(900, 3))
    word_lists = np.array(grid_vectors.vocabulary)[triples.T].tolist()
    add_results = grid_vectors.analogy(*word_lists, k=4, method="add")
    multiply_results = grid_vectors.analogy(*word_lists, k=4, method="multiply")
    for triple, add_result, multiply_result in zip(
        triples, add_results, multiply_results, strict=True
    ):
        a, b, c = unit_vectors[triple]
        assert_top_k(
            add_result, grid_vectors, unit_vectors @ (b - a + c) / np.linalg.norm(b - a + c), triple
        )
        a, b, c = (1 + unit_vectors[triple] @ unit_vectors.T) / 2
        assert_top_k(multiply_result, grid_vectors, b * c / (a + 1e-6), triple)
    [(answer, _)] = grid_vectors.analogy("w0_1", "w0_2", "w1_1", k=1)
    assert answer == "w1_2"


def test_similarity_handles_ties_and_zero_vectors():
    vectors = WordVectors.from_arrays(
        ["a", "b", "zero", "c", "d"], [[3, 4], [4, 3], [0, 0], [4, 3], [-3, -4]]
    )
    assert vectors.similarity("a", "b") == pytest.approx(24 / 25)
    assert vectors.similarity("a", ["zero", "d"]).tolist() == pytest.approx([0, -1])
    assert [word for word, _ in vectors.most_similar("a")] == ["b", "c", "zero", "d"]
    with pytest.raises(ValueError, match="equal lengths"):
        vectors.similarity(["a"], ["a", "b"])
    with pytest.raises(ValueError, match="2 finite numbers"):
        vectors.most_similar([1.0, 2.0, 3.0])


def test_embed_averages_the_known_words():
    vectors = WordVectors.from_arrays(
        ["A", "b"], [[3, 0], [0, 6]], tokenizer="words", lowercase=True
    )
    assert vectors.embed("a, A b! c").tolist() == [2, 2]
    assert vectors.embed(["", "c", ["B"], "b a"]).tolist() == [[0, 0], [0, 0], [0, 6], [1.5, 3]]
    assert vectors.embed("a b " * 100_000).tolist() == [1.5, 3]
    assert vectors.embed([]).shape == (0, 2)


@pytest.mark.parametrize(
    ("words", "matrix", "message"),
    [
        ("ab", [[1]], "a row each"),
        ("aa", [[1], [2]], "'a' occurs 2 times"),
        ("a", [[math.inf]], "finite"),
    ],
)
def test_from_arrays_rejects_invalid_input(words, matrix, message):
    with pytest.raises(ValueError, match=message):
        WordVectors.from_arrays(words, matrix)


def test_plot_does_not_parse_words_as_markup(tmp_path):
    pytest.importorskip("matplotlib")
    words = ["$\\nope$", "b", "c"]
    figure = WordVectors.from_arrays(words, [[1, 0, 0], [1, 0.1, 0], [0, 0, 1]]).plot(words)
    figure.savefig(tmp_path / "plot.png")
    labels = figure.axes[0].texts
    assert [label.get_text() for label in labels] == words
    assert math.dist(labels[0].xy, labels[2].xy) == pytest.approx(2**0.5, abs=1e-5)
