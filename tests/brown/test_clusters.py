"""Brown clustering, `paths` files, and clusters as features of a CRF."""

import collections
import gzip
import itertools
import math
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastnlp
from fastnlp import CRF, BrownClusters, FormatError, Notice
from tests.reference.brown import compute_mutual_information, merge_clusters

# A processor that supports one level supports all later ones. The active level is the best one.
SIMD_LEVELS = ("avx512", "avx2", "sse4.2", "baseline")
SUPPORTED_SIMD_LEVELS = SIMD_LEVELS[SIMD_LEVELS.index(fastnlp.info()["simd"]) :]


def assert_merges_are_optimal(tokens, model):
    """Replays the merge history, and compares each merge with all alternatives."""
    cluster_count = len(model.paths)
    word_to_cluster = {word: word for word in model.vocabulary[:cluster_count]}
    pending_words = collections.deque(model.vocabulary[cluster_count:])
    assert len(model.merges) == len(model.vocabulary) - 1
    for left, right, loss in model.merges:
        if pending_words:
            new_word = pending_words.popleft()
            word_to_cluster[new_word] = new_word
        information = compute_mutual_information(tokens, word_to_cluster)
        losses = {
            pair: information
            - compute_mutual_information(tokens, merge_clusters(word_to_cluster, *pair))
            for pair in itertools.combinations(dict.fromkeys(word_to_cluster.values()), 2)
        }
        assert losses[left, right] == pytest.approx(min(losses.values()), abs=2e-6)
        assert losses[left, right] == pytest.approx(loss, abs=2e-6)
        word_to_cluster = merge_clusters(word_to_cluster, left, right)
        if not pending_words:
            groups = model.cut(len(set(word_to_cluster.values()))).values()
            assert {word: group[0] for group in groups for word in group} == word_to_cluster


def assert_no_move_improves(tokens, model):
    """Checks that the clustering is a local optimum under moves of single words."""
    assignment = model.flat()
    information = compute_mutual_information(tokens, assignment)
    alternatives = (
        assignment | {word: cluster} for word in assignment for cluster in range(len(model.paths))
    )
    assert (
        max(compute_mutual_information(tokens, alternative) for alternative in alternatives)
        < information + 2e-5
    )
    tree_merges = model.merges[1 - len(model.paths) :]
    expected_loss = information - compute_mutual_information(tokens, model.flat(1))
    assert sum(merge.loss for merge in tree_merges) == pytest.approx(expected_loss, abs=1e-5)


@settings(max_examples=150)
@given(st.lists(st.sampled_from("aaaabbbccdefghijklm"), min_size=1, max_size=90), st.integers(1, 7))
def test_each_merge_is_optimal(tokens, cluster_count):
    model = BrownClusters.train(
        [tokens[:5], tokens[5:]], clusters=min(cluster_count, len(set(tokens)))
    )
    assert model.vocabulary == tuple(word for word, _ in collections.Counter(tokens).most_common())
    assert_merges_are_optimal(tokens, model)


def test_each_merge_is_optimal_on_real_text(train_sentences):
    tokens = " ".join(train_sentences).split()[:700]
    with pytest.warns(Notice, match="below `min_count`"):
        model = BrownClusters.train([tokens], clusters=17, min_count=2)
    assert set(model) == {word for word in tokens if tokens.count(word) > 1}
    assert_merges_are_optimal(tokens, model)


def test_exchange_converges_to_a_local_optimum(train_sentences):
    tokens = " ".join(train_sentences).split()[:500]
    model = BrownClusters.train([tokens], clusters=6, exchange=50)
    assert model.mutual_information > BrownClusters.train([tokens], clusters=6).mutual_information
    assert_no_move_improves(tokens, model)


@pytest.mark.parametrize("level", SUPPORTED_SIMD_LEVELS)
def test_merges_and_exchanges_are_optimal_at_each_simd_level(level, train_sentences, tmp_path):
    """Rounding can break ties differently at each level, so each is compared with the reference."""
    tokens = " ".join(train_sentences).split()[:150]
    # With 17 clusters, a row of the window spans two SIMD blocks.
    code = """
import sys, fastnlp
directory, *tokens = sys.argv[1:]
fastnlp.BrownClusters.train([tokens], clusters=17).save(f"{directory}/merged")
fastnlp.BrownClusters.train([tokens], clusters=17, exchange=50).save(f"{directory}/exchanged")
print(fastnlp.info()["simd"])"""
    process = subprocess.run(
        [sys.executable, "-c", code, tmp_path, *tokens],
        env=os.environ | {"FASTNLP_SIMD": level},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.strip() == level
    merged = fastnlp.load(tmp_path / "merged")
    exchanged = fastnlp.load(tmp_path / "exchanged")
    assert len(merged.paths) == len(exchanged.paths) == 17
    assert_merges_are_optimal(tokens, merged)
    assert exchanged.mutual_information > merged.mutual_information
    assert_no_move_improves(tokens, exchanged)


def test_clusters_recover_parts_of_speech():
    word_classes = [["the", "a"], ["cat", "dog", "fox"], ["runs", "sleeps"]]
    model = BrownClusters.train(list(itertools.product(*word_classes)) * 20, clusters=3)
    assert sorted(model.cut().values()) == sorted(word_classes)
    assert model.mutual_information == pytest.approx(math.log(3), abs=1e-4)


def test_paths_form_a_full_binary_tree(clusters):
    assert len(clusters.paths) == 40
    assert list(clusters.paths) == sorted(clusters.paths)
    assert sum(2.0 ** -len(bits) for bits in clusters.paths) == 1
    assert clusters.cut(2) == {bit: clusters.members(bit) for bit in "01"}
    assert [len(set(clusters.flat(k).values())) for k in range(1, 41)] == list(range(1, 41))


def test_words_are_looked_up_by_path(clusters):
    assert clusters.prefix("the", 2) == clusters["the"][:2]
    assert clusters.members(clusters["the"])[0] == "the"
    assert clusters.members("") == list(clusters)
    assert "xyzzy" not in clusters
    with pytest.raises(KeyError, match="xyzzy"):
        clusters["xyzzy"]


def test_mutual_information_matches_the_reference_and_the_merge_losses(clusters, train_sentences):
    expected = compute_mutual_information(" ".join(train_sentences).split(), clusters.flat())
    assert clusters.mutual_information == pytest.approx(expected, abs=1e-4)
    assert sum(merge.loss for merge in clusters.merges[-39:]) == pytest.approx(expected, abs=1e-4)


def test_model_is_independent_of_thread_count(large_file, serialize_model):
    serial, parallel = (
        BrownClusters.train(large_file, clusters=20, exchange=1, threads=threads)
        for threads in (1, 3)
    )
    assert serialize_model(serial) == serialize_model(parallel)
    expected = compute_mutual_information(large_file.read_text().split(), serial.flat())
    assert serial.mutual_information == pytest.approx(expected, abs=1e-5)


def test_cluster_count_is_limited_by_the_vocabulary():
    with pytest.warns(Notice, match="only 2 words, so there are 2 clusters rather than 1000"):
        assert BrownClusters.train(["a b a"]).paths == ("0", "1")


def test_invalid_input_is_rejected(large_file):
    for source, options, message in [
        ([""], {}, "empty"),
        (["a"], {"min_count": 2}, "lower `min_count`"),
        (["a"], {"clusters": 10**6}, "at most 20000"),
        (large_file, {"memory": "2MB"}, "raise `memory`"),
    ]:
        with pytest.raises(ValueError, match=message):
            BrownClusters.train(source, **options)


def test_paths_file_round_trip_keeps_the_clusters(clusters, tmp_path):
    for model in (clusters, BrownClusters.train(["1 2 1"], clusters=1)):
        model.export(tmp_path / "paths")
        loaded = fastnlp.load(tmp_path / "paths")
        assert loaded.cut() == model.cut()
        assert loaded.merges == []
        assert loaded.mutual_information is None


def test_paths_file_dialects_give_the_same_clusters(paths_text, write_file, tmp_path):
    for data in (
        paths_text.encode(),
        paths_text.replace("\t", " ").encode("utf-8-sig"),
        f"\n{paths_text}\n".replace("\n", "\r\n").encode("utf-16"),
        gzip.compress("".join(reversed(paths_text.splitlines(True))).encode()),
    ):
        path = write_file(data)
        loaded = fastnlp.load(path, lowercase=True)
        assert loaded.cut(3) == {"00": ["the", "a"], "01": ["dog", "café"], "1": ["runs"]}
        assert loaded["CAFÉ"] == "010"
        assert fastnlp.info(path)["format"] == "paths"
        loaded.export(tmp_path / "exported")
        assert (tmp_path / "exported").read_text(encoding="utf-8") == paths_text


def test_malformed_paths_file_is_rejected(paths_text, write_file):
    for line, message in [("2\tx\t1", "line 6: .* is not bits"), ("1\ta\t1", "repeats a word")]:
        with pytest.raises(FormatError, match=message):
            fastnlp.load(write_file(paths_text + line))


def test_vectors_of_numeric_words_are_not_detected_as_paths(write_file):
    assert isinstance(fastnlp.load(write_file("1 0.5 2\n0 1.5 3\n")), fastnlp.WordVectors)


def test_crf_generalizes_through_cluster_features(write_file, tmp_path):
    clusters = fastnlp.load(write_file("00\tcat\t1\n01\tfox\t1\n10\truns\t1\n11\thops\t1\n"))
    tagged = [[("cat", "N")], [("runs", "V")]]
    CRF.train(tagged, templates=["cluster1"], clusters=clusters).save(tmp_path / "crf")
    model = CRF.train(tagged, base=fastnlp.load(tmp_path / "crf"))
    assert model.tag_batch(["fox", "Hops"]) == [["N"], ["V"]]
    assert model.clusters["fox"] == "01"
    assert model.marginals("unknown") == pytest.approx(np.array([[0.5, 0.5]]))
    assert {feature for feature, _, _ in model.top_features()} == {"cluster1=0", "cluster1=1"}
    assert "cluster4[0]" in CRF.train(tagged, clusters=clusters).templates
    with pytest.raises(ValueError, match="need each other"):
        CRF.train(tagged, templates=["cluster1"])
