"""Agreement with the sentencepiece library."""

import pytest

from fastnlp import Tokenizer
from tests.subword.support import (
    T5,
    XLM_ROBERTA,
    assert_rows_equal,
    download_file,
    train_sentencepiece,
)


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "byte_fallback": True,
            "normalization_rule_name": "identity",
            "remove_extra_whitespaces": False,
            "allow_whitespace_only_pieces": True,
        },
        {
            "user_defined_symbols": ["<mask>", "--", "é"],
            "add_dummy_prefix": False,
            "normalization_rule_name": "nmt_nfkc_cf",
        },
        {"split_by_whitespace": False},
        {"normalization_rule_name": "identity", "user_defined_symbols": ["<mask>"]},
        {"remove_extra_whitespaces": False, "add_dummy_prefix": False},
    ],
)
def test_encoding_and_decoding_match(train_sentences, texts, tmp_path, model_type, options):
    path = tmp_path / "peer.model"
    peer = train_sentencepiece(
        train_sentences + texts[-60:], path, vocab_size=1500, model_type=model_type, **options
    )
    tokenizer = Tokenizer.load(path)
    assert_rows_equal(texts, tokenizer.encode(texts).tolist(), peer.encode(texts))
    decoded_texts = tokenizer.decode(tokenizer.encode(train_sentences))
    actual = [text.replace("<unk>", " ⁇ ") for text in decoded_texts]
    assert actual == peer.decode(peer.encode(train_sentences))


@pytest.mark.hub
@pytest.mark.parametrize(
    ("repository", "file_name"), [(T5, "spiece.model"), (XLM_ROBERTA, "sentencepiece.bpe.model")]
)
def test_hub_models_give_the_same_ids(texts, repository, file_name):
    path = download_file(repository, file_name)
    peer = pytest.importorskip("sentencepiece").SentencePieceProcessor(path)
    texts = [*texts, " ".join(texts)]
    assert_rows_equal(texts, Tokenizer.load(path).encode(texts).tolist(), peer.encode(texts))


def test_trained_unigram_compresses_within_one_percent(
    train_sentences, held_out_sentences, tmp_path
):
    peer = train_sentencepiece(
        train_sentences, tmp_path / "peer.model", vocab_size=1500, byte_fallback=True
    )
    tokenizer = Tokenizer.train(train_sentences, vocab_size=1500, model="unigram")
    peer_token_count = sum(map(len, peer.encode(held_out_sentences)))
    assert len(tokenizer.encode(held_out_sentences).values) <= 1.01 * peer_token_count
