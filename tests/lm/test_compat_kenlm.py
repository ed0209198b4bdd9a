"""`fastnlp.compat.kenlm` against the `kenlm` module, on files from both tools."""

import copy
import importlib
import itertools
import math
import pickle
import sys

import numpy as np
import pytest

import fastnlp
from fastnlp import NgramLM
from fastnlp.compat import kenlm as compat_kenlm
from tests.lm.helpers import EDGE_CASE_TEXTS

#: The options of `build_binary`. With -v, the file has no list of words.
LAYOUT_OPTIONS = [
    "probing",
    "-p 3 probing",
    "trie",
    "-q 7 -b 5 trie",
    "-a 64 trie",
    "-a 3 -q 8 trie",
    "-v trie",
    "-v probing",
]


def score_incrementally(module, model, texts):
    """Returns the scores of each word of `texts` by the stateful API, and the state after it."""
    scores, states = [], []
    for text in texts:
        state = module.State()
        model.BeginSentenceWrite(state)
        for word in [*text.split(), "</s>"]:
            full_score = model.BaseFullScore(state, word, module.State())
            next_state = module.State()
            score = model.BaseScore(state, word, next_state)
            scores.append((score, full_score.log_prob, full_score.ngram_length, full_score.oov))
            states.append(next_state)
            state = next_state
    return scores, states


def argsort(values):
    return sorted(range(len(values)), key=values.__getitem__)


def assert_same_as_kenlm(kenlm, path, texts, compare_state_order=True):
    actual, expected = compat_kenlm.Model(path), kenlm.Model(str(path))
    assert actual.order == expected.order
    assert actual.path == expected.path
    assert repr(actual) == repr(expected)
    for text in [*texts, " ".join(texts), *EDGE_CASE_TEXTS]:
        assert actual.perplexity(text) == expected.perplexity(text)
        assert (text in actual) == (text in expected)
        # kenlm accepts any truth value as a flag.
        for bos, eos in itertools.product([True, 0], repeat=2):
            assert actual.score(text, bos, eos) == expected.score(text, bos, eos)
            assert [*actual.full_scores(text, bos, eos)] == [*expected.full_scores(text, bos, eos)]
    actual_scores, actual_states = score_incrementally(compat_kenlm, actual, texts[:30])
    expected_scores, expected_states = score_incrementally(kenlm, expected, texts[:30])
    assert actual_scores == expected_scores
    # The same states are equal, and they hash and sort in the same way.
    first_indices = [*map(actual_states.index, actual_states)]
    assert first_indices == [*map(expected_states.index, expected_states)]
    assert len(set(actual_states)) == len(set(expected_states))
    if compare_state_order:
        assert argsort(actual_states) == argsort(expected_states)


@pytest.mark.parametrize("options", LAYOUT_OPTIONS)
def test_every_layout_scores_with_the_same_bits(
    kenlm, build_kenlm_binary, lm, held_out_sentences, options
):
    path = build_kenlm_binary(lm, options)
    assert_same_as_kenlm(kenlm, path, held_out_sentences)
    loaded, peer = fastnlp.load(path), kenlm.Model(str(path))
    expected = [peer.score(text) * math.log(10) for text in held_out_sentences]
    assert loaded.log_prob(held_out_sentences) == pytest.approx(expected, rel=1e-5)
    assert "the" in loaded
    if "-v" in options:
        with pytest.raises(ValueError, match="without its words"):
            loaded.next_words()
    else:
        assert loaded.vocabulary[:3] == lm.vocabulary[:3]
        assert set(loaded.vocabulary) == set(lm.vocabulary)
        assert loaded.next_words("of the", 1)[0][0] == lm.next_words("of the", 1)[0][0]


@pytest.mark.parametrize("options", ["probing", "-a 9 -q 8 trie"])
def test_other_orders_and_missing_suffixes_score_with_the_same_bits(
    kenlm,
    build_kenlm_binary,
    train_sentences,
    held_out_sentences,
    lm_with_missing_suffixes,
    options,
):
    other_orders = [NgramLM.train(train_sentences[:300], order=order) for order in (2, 6)]
    texts = held_out_sentences[:40] + train_sentences[:20]
    for model in (lm_with_missing_suffixes, *other_orders):
        assert_same_as_kenlm(kenlm, build_kenlm_binary(model, options), texts)


def test_file_with_rest_costs_scores_with_the_same_bits(
    kenlm, build_kenlm_binary, train_sentences, held_out_sentences, tmp_path
):
    NgramLM.train(train_sentences, order=1).export(tmp_path / "1.arpa")
    options = f"-r {tmp_path / '1.arpa'} probing"
    path = build_kenlm_binary(NgramLM.train(train_sentences, order=2), options)
    assert_same_as_kenlm(kenlm, path, held_out_sentences)


def test_kenlm_reads_exported_files(
    kenlm, lm, lm_with_missing_suffixes, held_out_sentences, tmp_path
):
    texts = held_out_sentences[:60]
    for model in (lm, lm_with_missing_suffixes):
        model.export(tmp_path / "model.arpa")
        model.export(tmp_path / "probing", "kenlm")
        model.compact().export(tmp_path / "trie")
        model.compact(6).export(tmp_path / "quantized")
        for name in ("probing", "trie", "quantized"):
            assert_same_as_kenlm(kenlm, tmp_path / name, texts)
        # The two tools assign different ids to the words of an ARPA file.
        assert_same_as_kenlm(kenlm, tmp_path / "model.arpa", texts, compare_state_order=False)


def test_model_opens_a_fastnlp_file_and_pickles(lm, tmp_path):
    lm.save(tmp_path / "model")
    config = compat_kenlm.Config()
    config.load_method = 2
    model = compat_kenlm.LanguageModel(bytes(tmp_path / "model"), config)
    unpickled = pickle.loads(pickle.dumps(model))
    assert unpickled.score(b"of the") == pytest.approx(lm.log_prob("of the") / math.log(10))


def test_states_can_be_compared_copied_and_overwritten(lm, tmp_path):
    lm.save(tmp_path / "model")
    model = compat_kenlm.Model(tmp_path / "model")
    _, (state, _) = score_incrementally(compat_kenlm, model, ["of"])
    out_state = compat_kenlm.State()
    assert out_state < state
    assert state == copy.copy(state) == copy.deepcopy(state) == pickle.loads(pickle.dumps(state))
    assert model.BaseScore(state, "the", out_state) == model.BaseScore(state, "the", state)
    assert state == out_state
    model.NullContextWrite(state)
    assert state == compat_kenlm.State() != out_state


def test_pyctcdecode_gives_the_same_transcripts(
    kenlm, lm, held_out_sentences, tmp_path, monkeypatch
):
    pytest.importorskip("pyctcdecode")
    lm.export(tmp_path / "model.arpa")
    alphabet = ["", *" abcdefghijklmnopqrstuvwxyz"]
    generator = np.random.default_rng(0)

    def make_logits(text):
        """Returns noisy logits in which a blank follows each character."""
        labels = [alphabet.index(character) for character in text[:60] if character in alphabet]
        frames = np.ravel([labels, [0] * len(labels)], "F")
        noise = generator.normal(0, 1.1, (len(frames), len(alphabet)))
        return 4 * np.eye(len(alphabet))[frames] + noise

    utterances = [make_logits(text) for text in held_out_sentences[:8]]

    def decode_utterances(module):
        """Returns the text and the score of each beam of each utterance."""
        monkeypatch.setitem(sys.modules, "kenlm", module)
        for name in [name for name in sys.modules if name.startswith("pyctcdecode")]:
            monkeypatch.delitem(sys.modules, name)
        pyctcdecode = importlib.import_module("pyctcdecode")
        decoder = pyctcdecode.build_ctcdecoder(alphabet, str(tmp_path / "model.arpa"))
        assert isinstance(decoder._language_model._kenlm_model, module.Model)
        return [
            [(text, score) for text, *_, score in decoder.decode_beams(logits, 20)]
            for logits in utterances
        ]

    expected = decode_utterances(kenlm)
    assert decode_utterances(compat_kenlm) == expected
    assert "the" in " ".join(text for (text, _), *_ in expected).split()
