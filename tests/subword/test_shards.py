"""`Tokenizer.encode_to`."""

import numpy as np
import pytest

from fastnlp import Ragged


def load_shard(ids_path):
    offsets_path = ids_path.with_name(ids_path.name.replace(".ids.", ".offsets."))
    return Ragged(np.load(ids_path, mmap_mode="r"), np.load(offsets_path))


def test_shards_hold_complete_records_within_the_size_limit(
    tokenizers_by_model, train_sentences, tmp_path
):
    tokenizer = tokenizers_by_model["bpe"]
    paths = tokenizer.encode_to(
        train_sentences, tmp_path / "ids", shard_tokens=7000, separator="<|end|>"
    )
    shards = list(map(load_shard, paths))
    expected = [[*row, 0] for row in tokenizer.encode(train_sentences).tolist()]
    assert [row for shard in shards for row in shard.tolist()] == expected
    assert len(shards) > 2
    assert all(shard.values.dtype == np.uint16 and len(shard.values) <= 7000 for shard in shards)


def test_the_output_directory_is_new_and_created_atomically(
    tokenizers_by_model, train_sentences, tmp_path
):
    tokenizer = tokenizers_by_model["bpe"]
    tokenizer.encode_to(train_sentences, tmp_path / "ids")
    with pytest.raises(FileExistsError):
        tokenizer.encode_to(train_sentences, tmp_path / "ids")
    with pytest.raises(TypeError):
        tokenizer.encode_to([*train_sentences * 27, None], tmp_path / "failed", shard_tokens=1000)
    assert [path.name for path in tmp_path.iterdir()] == ["ids"]
