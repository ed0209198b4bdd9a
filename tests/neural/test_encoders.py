"""The windows, pre-training and embeddings of BERT and ELMo."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastnlp
from fastnlp import Bert, Elmo, Ragged
from fastnlp.neural.autograd import Batch
from fastnlp.neural.models.bert.pretraining import TokenMasker
from fastnlp.neural.models.encoder import EncoderInputs

pytestmark = pytest.mark.filterwarnings("ignore::fastnlp.Notice")
SENTENCES = ["red sky at night", "cold hands warm heart", "no pain no gain", "haste makes waste"]


@given(st.lists(st.integers(0, 40), max_size=5), st.integers(8, 14), st.integers(0, 2))
def test_windows_hold_each_token_once_with_its_context(sizes, length, margin):
    rows = Ragged.from_lengths(np.arange(sum(sizes) + 2 * len(sizes)), np.array(sizes, int) + 2)
    inputs = EncoderInputs.from_rows(rows, length, margin)
    assert inputs.windows.values[inputs.token_offsets.values].tolist() == rows.values.tolist()
    assert inputs.windows.lengths.max(initial=0) <= length
    for window, record in zip(inputs.windows, inputs.record_indices, strict=True):
        assert (window[0], window[-1]) == (rows[record][0], rows[record][-1])
        assert (np.diff(window[1:-1]) == 1).all()
    for row, offsets in zip(rows, inputs.token_offsets, strict=True):
        for token, offset in list(zip(row, offsets, strict=True))[1 + margin : -1 - margin]:
            context = inputs.windows.values[offset - margin : offset + margin + 1]
            assert context.tolist() == list(range(token - margin, token + margin + 1))


def test_masking_follows_the_80_10_10_rule():
    batch = Batch(np.tile(np.uint32([0, *[7] * 30, 1]), 2000), np.full(2000, 32))
    ids, offsets = TokenMasker(0.15, 2, np.arange(1000) > 2).mask_tokens(
        batch, np.random.default_rng(0)
    )
    assert len(offsets) / 60_000 == pytest.approx(0.15, abs=0.002) and set(batch.ids[offsets]) == {
        7
    }
    assert (np.delete(ids, offsets) == np.delete(batch.ids, offsets)).all() and ids[
        offsets
    ].min() == 2
    assert [np.mean(ids[offsets] == token_id) for token_id in (2, 7)] == pytest.approx(
        [0.8, 0.1], abs=0.015
    )


@pytest.fixture(scope="module")
def bert():
    options = {"dim": 32, "layers": 1, "sequence_length": 16, "batch_size": 32, "dropout": 0}
    return Bert.train(SENTENCES * 200, epochs=8, learning_rate=0.01, **options)


def test_bert_learns_to_fill_masks(bert):
    first, second = bert.fill("Cold [MASK] warm [MASK]", k=2)
    assert (first[0][0], second[0][0]) == ("hands", "heart") and 1 >= first[0][1] > first[1][1]
    adapted = Bert.train(["cold sky warm heart"] * 200, base=bert, learning_rate=0.01, epochs=5)
    assert adapted.fill("cold [MASK] warm heart")[0][0][0] == "sky"
    with pytest.raises(ValueError, match=r"has no \[MASK"):
        bert.fill("cold")


def test_bert_learns_which_sentence_follows():
    texts = ["a a", "b b", "", "c c", "d d", ""] * 300
    options = {"dim": 32, "layers": 2, "batch_size": 32, "dropout": 0, "learning_rate": 0.003}
    trained = Bert.train(texts, next_sentence=True, validation=texts[:300], epochs=8, **options)
    # Half of the predictions are of next sentences, where guessing has a loss of log 2.
    assert trained.history[-1].validation_loss < 0.8 * math.log(2) / 2


def test_elmo_learns_in_both_directions():
    trained = Elmo.train(
        SENTENCES * 100, dim=16, layers=1, epochs=8, batch_size=16, dropout=0, learning_rate=0.02
    )
    # Only the first word of each direction is uncertain, of 4.75 predictions on average.
    assert trained.history[-1].loss == pytest.approx(math.log(4) / 4.75, rel=0.25)
    rows = trained.token_vectors(["no pain no gain", "", "unheard-of"])
    assert rows.lengths.tolist() == [4, 0, 1] and not np.allclose(rows[0][0], rows[0][2], atol=0.01)


def test_embeddings_keep_record_order_and_cover_long_texts(bert, tmp_path):
    texts = ["", *SENTENCES * 40, "red sky " * 7 + "no pain " * 7]
    actual = bert.embed(texts, threads=3)
    np.testing.assert_allclose(actual, [bert.embed(text) for text in texts], atol=1e-5)
    assert actual[1] == pytest.approx(bert.token_vectors(texts[1]).mean(axis=0), abs=1e-5)
    assert actual[-1] == pytest.approx(
        bert.embed(["red sky " * 7, "no pain " * 7]).mean(0), abs=1e-5
    )
    assert bert.embed(texts[-1], truncate=True) == pytest.approx(
        bert.embed("red sky " * 7), abs=1e-5
    )
    assert len(bert.token_vectors(texts[-1])) == len(bert.tokenize(texts[-1])) == 30
    assert bert.embed([]).shape == (0, 32)
    bert.embed_to(texts, tmp_path / "vectors.npy", threads=3)
    assert np.array_equal(np.load(tmp_path / "vectors.npy"), actual)


def test_elmo_accepts_boundary_tokens_skipped_records_and_single_label_validation(write_file):
    model = fastnlp.Elmo.train(["<s> the cat </s>", "a dog"], dim=4, epochs=1)
    file = fastnlp.Corpus(write_file('{"text": "the"}\n{\n', "a.jsonl"), errors="skip")
    assert np.isnan(model.embed(file)).all(axis=1).tolist() == [False, True]
    classifier = model.finetune(["cat", "dog"], ["a", "b"], validation=(["cat"], ["a"]), epochs=1)
    assert classifier.history[0].validation_loss > 0
