"""Co-occurrence counts, their PPMI, and the vectors from its SVD."""

import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastnlp import Cooccurrences, PmiVectors
from tests.reference import vectors as reference

pytestmark = pytest.mark.filterwarnings("ignore:words rarer than")
RECORDS = st.lists(st.lists(st.sampled_from("abcdef"), max_size=9), min_size=1).filter(any)


@given(RECORDS, st.none() | st.integers(1, 4), st.booleans(), st.sampled_from([1, 1.5]))
def test_counts_and_ppmi_match_the_reference(records, window, is_dynamic, shift):
    counts = Cooccurrences.train(records, window=window, dynamic_window=is_dynamic, min_count=1)
    pair_counts = reference.count_cooccurrences(records, window, is_dynamic)
    words = counts.vocabulary
    expected = np.array(
        [[pair_counts[word, neighbor] for neighbor in words] for word in words], float
    )
    np.testing.assert_allclose(counts.matrix.toarray(), expected, rtol=1e-6)
    assert counts["a", "b"] == pytest.approx(pair_counts["a", "b"]) and counts["a", "z"] == 0
    expected_ppmi = reference.compute_ppmi(expected, shift, 0.75)
    np.testing.assert_allclose(counts.ppmi(shift=shift).toarray(), expected_ppmi, atol=1e-6)


def test_rare_words_are_removed_before_windows_are_applied():
    counts = Cooccurrences.train(["a x y b", "a b"], window=1, min_count=2)
    assert counts.vocabulary == ("a", "b") and counts["a", "b"] == 2


def test_long_record_with_a_large_vocabulary_is_counted_exactly():
    words = [str(position * 7 % 50_000) for position in range(150_000)]
    counts = Cooccurrences.train([words], window=3, dynamic_window=False, min_count=1, memory="6MB")
    assert counts.matrix.data.sum() == 2 * (3 * len(words) - 6)
    assert counts["49993", "0"] == 2 and counts["49986", "49993"] == 3


def test_counts_do_not_depend_on_shards_threads_or_memory(large_file, serialize_model):
    lines = large_file.read_text().splitlines()
    expected = serialize_model(Cooccurrences.train(large_file, min_count=1, threads=1))
    first, second = (
        Cooccurrences.train(shard, min_count=1) for shard in (lines[:300], lines[300:])
    )
    assert serialize_model(second + first) == expected
    assert serialize_model(Cooccurrences.train(lines, min_count=1, memory="4MB")) == expected
    subsampled = Cooccurrences.train(lines, sample=1e-3, threads=5)
    assert serialize_model(
        Cooccurrences.train(lines, sample=1e-3, memory="4MB")
    ) == serialize_model(subsampled)
    with pytest.raises(ValueError, match="same options"):
        first + subsampled


def test_vectors_times_context_vectors_equal_the_ppmi(serialize_model):
    rng = random.Random(0)
    texts = [rng.choices(rng.choice(["abcd", "defg", "ghia"]), k=8) for _ in range(200)]
    counts = Cooccurrences.train(texts, window=2)
    full_rank = PmiVectors.train(counts, dim=9)
    np.testing.assert_allclose(
        full_rank.matrix @ full_rank.context_matrix.T, counts.ppmi().toarray(), atol=1e-4
    )
    truncated = PmiVectors.train(texts, dim=3, window=2, threads=1)
    assert [word for word, _ in truncated.most_similar("b", k=1)] == ["c"]
    assert serialize_model(truncated) == serialize_model(PmiVectors.train(counts, dim=3, threads=3))
    with pytest.raises(ValueError, match="`window` does not apply"):
        PmiVectors.train(counts, window=3)
    with pytest.raises(ValueError, match="no pair"):
        PmiVectors.train(counts, shift=1000)


def test_scipy_reads_the_matrix_and_its_export(train_sentences, tmp_path):
    scipy = pytest.importorskip("scipy.sparse")
    counts = Cooccurrences.train(train_sentences)
    matrix = counts.matrix
    assert np.shares_memory(matrix.to_scipy().data, matrix.data)
    path = tmp_path / "counts.npz"
    counts.export(path)
    assert (scipy.load_npz(path).toarray() == matrix.toarray()).all()
    assert tuple(json.loads(str(np.load(path)["vocabulary"]))) == counts.vocabulary
