"""`NgramCounts`."""

import gzip
import itertools
import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastnlp import NgramCounts, NgramLM
from tests.reference.ngram import count_ngrams

corpora = st.lists(
    st.lists(st.sampled_from("aabbcdefgh"), max_size=8), min_size=1, max_size=15
).filter(any)


def collect_counts(counts):
    return {
        ngram: count
        for order in range(1, counts.order + 1)
        for ngram, count in counts.most_common(None, order=order)
    }


@given(corpora, corpora, st.integers(1, 7))
def test_counts_and_their_sum_agree_with_the_reference(first_corpus, second_corpus, order):
    first_counts = NgramCounts.train(first_corpus, order=order)
    assert collect_counts(first_counts) == count_ngrams(first_corpus, order)
    total = first_counts + NgramCounts.train(second_corpus, order=order)
    expected = count_ngrams(first_corpus + second_corpus, order)
    assert collect_counts(total) == expected
    for ngram in list(expected)[:20]:
        assert total[ngram] == expected[ngram]


def test_lookup_preprocesses_the_ngram():
    counts = NgramCounts.train(["The cat sat", "the cat"], order=2, lowercase=True)
    ngrams = ["THE cat", ["cat", "</s>"], "<s>", "cat the", "dog", "<unk>"]
    assert [counts[ngram] for ngram in ngrams] == [2, 1, 2, 0, 0, 0]
    assert "cat sat" in counts
    assert "sat cat" not in counts
    assert counts.most_common(3) == [(("<s>", "the"), 2), (("the", "cat"), 2), (("cat", "</s>"), 1)]
    with pytest.raises(ValueError, match="1 to 2 words, not 3"):
        counts["the cat sat"]


def test_most_common_ranks_across_blocks(train_sentences):
    counts = count_ngrams(map(str.split, train_sentences), 3)
    trigrams = [ngram for ngram in counts if len(ngram) == 3]
    trigrams.sort(key=lambda ngram: (-counts[ngram], [word.encode() for word in ngram]))
    expected = [(ngram, counts[ngram]) for ngram in trigrams[:500]]
    assert NgramCounts.train(train_sentences, order=3).most_common(500) == expected


def test_merged_shards_give_the_same_files_as_the_entire_corpus(train_sentences, serialize_model):
    merged = NgramCounts.merge(
        NgramCounts.train(train_sentences[shard::3], order=4) for shard in range(3)
    )
    assert serialize_model(merged) == serialize_model(NgramCounts.train(train_sentences, order=4))
    expected = serialize_model(NgramLM.train(train_sentences, order=4, prune=1))
    assert serialize_model(NgramLM.train(merged, prune=1)) == expected


def test_counts_have_64_bits():
    counts = NgramCounts.train(["a b a c"], order=2)
    for _ in range(40):
        counts += counts
    assert (counts["a"], counts["a b"]) == (2**41, 2**40)
    lm = NgramLM.train(counts, smoothing="mle")
    assert dict(lm.next_words("a")) == pytest.approx({"b": 0.5, "c": 0.5})


def test_counts_with_different_options_do_not_merge():
    counts = NgramCounts.train(["a b"], order=2)
    with pytest.raises(ValueError, match="`order`, `tokenizer` and `lowercase`"):
        counts + NgramCounts.train(["a b"], order=2, lowercase=True)


@pytest.mark.parametrize(
    ("name", "value"), [("order", 3), ("tokenizer", "chars"), ("lowercase", True), ("min_count", 2)]
)
def test_training_from_counts_rejects_counting_options(name, value):
    counts = NgramCounts.train(["a b"], order=2)
    with pytest.raises(ValueError, match=f"set `{name}` when counting"):
        NgramLM.train(counts, **{name: value})


def test_export_writes_every_count(train_sentences, tmp_path):
    path = tmp_path / "counts.tsv.gz"
    NgramCounts.train(train_sentences, order=3).export(path)
    rows = (line.split("\t") for line in gzip.decompress(path.read_bytes()).decode().splitlines())
    actual = {tuple(words.split(" ")): int(count) for words, count in rows}
    assert actual == {("<unk>",): 0, **count_ngrams(map(str.split, train_sentences), 3)}


@given(corpora, corpora, st.integers(1, 3))
def test_held_out_table_agrees_with_enumeration(train_corpus, held_out_corpus, order):
    words = sorted({word for sentence in train_corpus for word in sentence} | {"<unk>"})
    train_counts = count_ngrams(train_corpus, order)
    held_out_counts = count_ngrams(
        ([word if word in words else "<unk>" for word in sentence] for sentence in held_out_corpus),
        order,
    )
    words_by_position = [[*words, "<s>"], *[words] * (order - 2), [*words, "</s>"]][-order:]
    # Both are indexed by the count in the training corpus.
    ngram_counts, held_out_totals = Counter(), Counter()
    for ngram in itertools.product(*words_by_position):
        ngram_counts[train_counts[ngram]] += 1
        held_out_totals[train_counts[ngram]] += held_out_counts[ngram]

    counts = NgramCounts.train(train_corpus, order=3)
    table = counts.held_out_table(held_out_corpus, order=order, max_count=4)
    assert [(row.count, row.ngrams, row.held_out) for row in table] == [
        (count, ngram_counts[count], held_out_totals[count]) for count in range(5)
    ]
    for row in table:
        scale = 1 / row.ngrams if row.ngrams else math.nan
        expected = (row.held_out * scale, (row.count + 1) * ngram_counts[row.count + 1] * scale)
        assert (row.mean, row.good_turing) == pytest.approx(expected, nan_ok=True)
