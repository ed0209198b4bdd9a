"""`CompactLM`: KenLM's binary layouts, and the model files that contain them."""

import pickle
import random
import struct
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest

import fastnlp
from fastnlp import FormatError, NgramLM
from fastnlp.compat import kenlm as compat_kenlm
from tests.lm.helpers import EDGE_CASE_TEXTS

#: The bytes of the magic string and the sanity values at the start of a KenLM file.
FIXED_HEADER_BYTES = 88


@pytest.mark.parametrize("order", [2, 3, 20])
def test_both_layouts_score_like_the_source_model(
    train_sentences, held_out_sentences, lm_with_missing_suffixes, tmp_path, order
):
    character_lm = NgramLM.train(
        train_sentences[:300], order=order, tokenizer="chars", lowercase=True
    )
    texts = [*held_out_sentences[:50], *train_sentences[:20], *EDGE_CASE_TEXTS]
    for model in (lm_with_missing_suffixes, character_lm):
        model.export(tmp_path / "probing", "kenlm")
        preprocessing = {name: model.options[name] for name in ("tokenizer", "lowercase")}
        for converted in (model.compact(), fastnlp.load(tmp_path / "probing", **preprocessing)):
            for bos in (True, False):
                expected = model.log_prob(texts, bos=bos)
                assert converted.log_prob(texts, bos=bos) == pytest.approx(expected, rel=1e-6)
            expected = dict(model.next_words("of t", None))
            assert dict(converted.next_words("of t", None)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("bits", "options"), [(None, "trie"), (8, "-q 8 trie")])
def test_compact_file_is_smaller_than_the_kenlm_trie(
    build_kenlm_binary, lm, serialize_model, bits, options
):
    assert len(serialize_model(lm.compact(bits))) < build_kenlm_binary(lm, options).stat().st_size


def test_quantization_to_8_bits_preserves_the_perplexity_of_words(lm, held_out_sentences):
    # </s> is excluded. In this corpus it nearly always follows a period, so its probabilities are
    # all close to 1, share one code, and have a systematic error. The next test includes it.
    def compute_perplexity(model):
        return np.exp(-model.token_scores(held_out_sentences, eos=False).log_probs.values.mean())

    assert compute_perplexity(lm.compact(8)) == pytest.approx(compute_perplexity(lm), rel=2.5e-3)


@pytest.mark.parametrize("bits", [6, 8, 12])
def test_quantization_error_is_below_that_of_kenlm(
    build_kenlm_binary, lm, held_out_sentences, bits
):
    exact = lm.token_scores(held_out_sentences).log_probs.values

    def compute_mean_error(model):
        return np.abs(model.token_scores(held_out_sentences).log_probs.values - exact).mean()

    peer = fastnlp.load(build_kenlm_binary(lm, f"-q {bits} trie"))
    assert compute_mean_error(lm.compact(bits)) < compute_mean_error(peer)


@pytest.fixture(params=["probing", "trie"])
def small_binary(request, tmp_path):
    """The bytes of a small KenLM file in each layout."""
    model = NgramLM.train(["a b c a b", "b c d"] * 2, order=4)
    (model if request.param == "probing" else model.compact(2)).export(tmp_path / "valid", "kenlm")
    return (tmp_path / "valid").read_bytes()


def test_truncated_file_raises_format_error(small_binary, write_file):
    for length in range(9, len(small_binary)):
        with pytest.raises(FormatError, match=r"truncated|version 5"):
            fastnlp.load(write_file(small_binary[:length]))


def test_other_format_version_is_rejected(small_binary, write_file):
    with pytest.raises(OSError, match=r"Cannot read model.*version 5"):
        compat_kenlm.Model(write_file(small_binary.replace(b"version 5", b"version 4")))


def test_corrupt_file_is_rejected_or_scores_without_a_panic(small_binary, write_file):
    generator = random.Random(0)
    loaded_count = 0
    for trial in range(1500):
        data = bytearray(small_binary)
        data[generator.randrange(FIXED_HEADER_BYTES, len(data))] ^= generator.choice(
            [1, 4, 128, 255]
        )
        try:
            model = fastnlp.load(write_file(bytes(data), f"corrupt{trial}"))
        except FormatError:
            continue
        assert len(model.log_prob(["a b c a b c d"])) == 1
        assert isinstance(model.next_words("a b"), list)
        loaded_count += 1
    assert loaded_count > 500


def test_binary_file_is_sent_to_workers_as_its_path(lm, tmp_path):
    lm.export(tmp_path / "model", "kenlm")
    model = fastnlp.load(tmp_path / "model", lowercase=True)
    payload = bytes(ForkingPickler.dumps(model))
    assert len(payload) < 500
    assert pickle.loads(payload).log_prob("The") == model.log_prob("the")
    NgramLM.train(["other"]).export(tmp_path / "model", "kenlm")
    with pytest.raises(FormatError, match="was replaced"):
        pickle.loads(payload)


def test_model_that_declares_too_few_unigrams_is_rejected(serialize_model, write_file):
    # The probing layout sizes its table of words from this count, and would overfill it.
    model = NgramLM.train(["a b c a b", "b c d"], order=3)
    contents = serialize_model(model)
    sizes = struct.pack("<3Q", *model.sizes)
    assert contents.count(sizes) == 1
    with pytest.raises(FormatError, match="inconsistent"):
        fastnlp.load(write_file(contents.replace(sizes, bytes(8) + sizes[8:])))
