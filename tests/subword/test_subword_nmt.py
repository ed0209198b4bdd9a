"""Agreement with the subword-nmt library."""

import io
import warnings

import pytest

from fastnlp import Tokenizer
from tests.subword.support import assert_rows_equal


def assert_same_segmentation(tokenizer, codes_path, texts):
    apply_bpe = pytest.importorskip("subword_nmt.apply_bpe")
    peer = apply_bpe.BPE(io.StringIO(codes_path.read_text(encoding="utf-8")))
    texts = [text for text in texts if text.isascii()]
    actual = [
        "@@ ".join(tokenizer.tokenize(text)).replace("</w>@@", "").removesuffix("</w>")
        for text in texts
    ]
    assert_rows_equal(texts, actual, list(map(peer.segment, texts)))


def test_exported_codes_give_the_same_segmentation(train_sentences, held_out_sentences, tmp_path):
    tokenizer = Tokenizer.train(train_sentences, vocab_size=1000, model="char-bpe")
    tokenizer.export(tmp_path / "codes", "subword-nmt")
    assert_same_segmentation(tokenizer, tmp_path / "codes", held_out_sentences)


def test_loaded_codes_give_the_same_segmentation(train_sentences, held_out_sentences, tmp_path):
    learn_bpe = pytest.importorskip("subword_nmt.learn_bpe")
    path = tmp_path / "codes"
    with path.open("w", encoding="utf-8") as file, warnings.catch_warnings(action="ignore"):
        learn_bpe.learn_bpe(io.StringIO("\n".join(train_sentences)), file, 500)
    assert_same_segmentation(Tokenizer.load(path), path, held_out_sentences)
