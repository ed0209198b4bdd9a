"""Encoding, annotation and decoding."""

import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastnlp
from fastnlp import MixtureLM, NgramLM, Tokenizer
from tests.reference.subword import enumerate_segmentations
from tests.subword.support import MODEL_TYPES, ignore_small_vocabulary_notice


@ignore_small_vocabulary_notice
@pytest.mark.parametrize("pattern", ["gpt2", "gpt4", r"\d+|\w{1,3}$"])
def test_byte_level_round_trips_are_lossless(train_sentences, pattern):
    tokenizer = Tokenizer.train(
        train_sentences, vocab_size=600, pattern=pattern, special_tokens=["<|end|>"]
    )

    @given(
        st.lists(st.text() | st.sampled_from(["<|end|>", " the", "\r\n", "'s"])).map("".join),
        st.booleans(),
    )
    def check_round_trip(text, parse_special):
        assert tokenizer.decode(tokenizer.encode(text, parse_special=parse_special)) == text
        assert tokenizer.decode(tokenizer.encode([text], dropout=0.3)) == [text]

    check_round_trip()


@pytest.mark.parametrize("model", MODEL_TYPES)
def test_every_interface_gives_the_same_ids(
    tokenizers_by_model, held_out_sentences, write_file, model
):
    tokenizer = tokenizers_by_model[model]
    texts = ["", *held_out_sentences, "naïve 日本語 😀", " "] * 18
    expected = [tokenizer.encode(text) for text in texts]
    batches = []
    tokenizer.stream(texts, batches.append)
    assert tokenizer.vocab_size == 1200
    assert tokenizer.encode(texts, threads=4).tolist() == expected
    assert tokenizer.encode(write_file("\n".join(texts), "texts.txt")).tolist() == expected
    assert len(batches) > 1
    assert [row for batch in batches for row in batch.tolist()] == expected
    assert tokenizer.annotate(texts).ids.tolist() == expected
    assert tokenizer.decode(tokenizer.encode(texts)) == tokenizer.decode(expected)


@pytest.mark.parametrize("model", MODEL_TYPES)
def test_the_cache_matches_the_general_path_after_it_overflows(train_sentences, model):
    tokenizer = Tokenizer.train(train_sentences, vocab_size=600, model=model)
    digits_to_letters = str.maketrans("0123456789", "etaionsrhé")
    texts = [
        " ".join(f"{start + index}{'the' * (index % 29)}" for index in range(50))
        for start in range(0, 400_000, 50)
    ]
    texts = [text.translate(digits_to_letters) for text in texts]
    rows = tokenizer.encode(texts, threads=1)
    actual = [rows[index].tolist() for index in range(0, len(texts), 97)]
    assert actual == tokenizer.annotate(texts[::97]).ids.tolist()


@pytest.mark.parametrize("model", ["char-bpe", "unigram"])
def test_unseen_characters_fall_back_to_bytes(tokenizers_by_model, model):
    tokenizer = tokenizers_by_model[model]
    assert tokenizer.decode(tokenizer.encode(" the  naïve 日本 😀")) == "the naïve 日本 😀"


@pytest.mark.parametrize("model", MODEL_TYPES)
def test_special_tokens_in_the_text_need_parse_special(tokenizers_by_model, model):
    tokenizer = tokenizers_by_model[model]
    end_id = tokenizer.special_tokens["<|end|>"]
    assert end_id not in tokenizer.encode("a <|end|>")
    assert end_id in tokenizer.encode("a <|end|>", parse_special=True)


def test_unigram_finds_the_highest_scoring_segmentation(tokenizers_by_model, tmp_path):
    tokenizer = tokenizers_by_model["unigram"]
    tokenizer.export(tmp_path / "tokenizer.json")
    scores = dict(json.loads((tmp_path / "tokenizer.json").read_bytes())["model"]["vocab"])
    assert sum(np.exp(list(scores.values()))) == pytest.approx(1, abs=1e-4)
    for word in ("unexpectedly", "classes", "iterations", "nonlocality"):
        segmentations = enumerate_segmentations(f"▁{word}", scores)
        expected = max(sum(map(scores.get, tokens)) for tokens in segmentations)
        assert sum(map(scores.get, tokenizer.tokenize(word))) == pytest.approx(expected)


def test_annotate_truncates_and_pads_pairs(tokenizers_by_model):
    tokenizer = tokenizers_by_model["wordpiece"]
    actual = tokenizer.annotate(
        ["the with", "the ж"], ["is an it", "a"], max_length=7, padding=True
    )
    assert [[tokenizer.vocabulary[id] for id in row] for row in actual.ids] == [
        ["[CLS]", "the", "with", "[SEP]", "is", "an", "[SEP]"],
        ["[CLS]", "the", "[UNK]", "[SEP]", "a", "[SEP]", "[PAD]"],
    ]
    assert actual.type_ids[1].tolist() == [0, 0, 0, 0, 1, 1, 0]
    assert actual.attention_mask.sum() == 13
    assert actual.offsets[1, 1:5].tolist() == [[0, 3], [4, 5], [0, 0], [0, 1]]
    assert tokenizer.encode("the with is", max_length=3) == tokenizer.encode("the")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_length": 1}, "special tokens alone"),
        ({"padding": 2}, "add `max_length`"),
        ({"padding": True, "pad_token": "<none>"}, "has no '<none>'"),
        ({"dropout": 0.1}, "needs a BPE tokenizer"),
        ({"pair": ["a", "b"]}, "`pair` has 2"),
    ],
)
def test_annotate_rejects_invalid_options(tokenizers_by_model, options, message):
    with pytest.raises(ValueError, match=message):
        tokenizers_by_model["wordpiece"].annotate("the class", **options)


def test_dropout_skips_merges_at_its_rate_and_is_seeded(tokenizers_by_model):
    tokenizer = tokenizers_by_model["bpe"]
    assert tokenizer.tokenize(" the", dropout=1) == ["Ġ", "t", "h", "e"]
    text = " the class" * 20
    expected = tokenizer.encode(text, dropout=0.5, seed=1)
    assert tokenizer.encode(text, dropout=0.5, seed=1) == expected
    assert tokenizer.encode(text, dropout=0.5, seed=2) != expected
    lengths = Counter(len(tokenizer.encode(" a", dropout=0.25, seed=seed)) for seed in range(2000))
    assert 420 < lengths[2] < 580


@pytest.mark.parametrize(
    ("id", "message"), [(5000, "no token with id 5000"), (-1, "from 0 to 1199")]
)
def test_decode_rejects_an_id_out_of_range(tokenizers_by_model, id, message):
    with pytest.raises(ValueError, match=message):
        tokenizers_by_model["bpe"].decode([id])


def test_a_language_model_stores_its_tokenizer(
    tokenizers_by_model, train_sentences, held_out_sentences, tmp_path
):
    tokenizer = tokenizers_by_model["bpe"]
    NgramLM.train(train_sentences, order=3, tokenizer=tokenizer).save(tmp_path / "lm")
    lm = fastnlp.load(tmp_path / "lm")
    pretokenized_lm = NgramLM.train(map(tokenizer.tokenize, train_sentences), order=3)
    expected = pretokenized_lm.log_prob(map(tokenizer.tokenize, held_out_sentences))
    assert lm.log_prob(held_out_sentences).tolist() == expected.tolist()
    assert lm.generate("the class", seed=0).startswith("the class")
    assert "Ġ" not in lm.generate(seed=1)
    mixture_perplexity = MixtureLM([lm, lm]).perplexity(held_out_sentences)
    assert mixture_perplexity == pytest.approx(lm.perplexity(held_out_sentences))
    unigram_lm = NgramLM.train(train_sentences, order=1, tokenizer=tokenizers_by_model["unigram"])
    with pytest.raises(ValueError, match="same preprocessing"):
        MixtureLM([lm, unigram_lm])
