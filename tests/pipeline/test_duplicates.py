"""Exact deduplication."""

import collections
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastnlp import Pipeline
from fastnlp.pipeline import Duplicates, Perplexity, duplicates
from tests.pipeline.helpers import format_jsonl, read_jsonl


@given(
    st.lists(st.lists(st.text("aA \t", max_size=3), max_size=12), min_size=1, max_size=3),
    st.booleans(),
)
def test_the_first_copy_in_all_shards_is_kept(tmp_path_factory, shards, lowercase):
    directory = tmp_path_factory.mktemp("duplicates")
    paths, ids_by_text = [], collections.defaultdict(list)
    for shard_index, texts in enumerate(shards):
        records = [{"id": [shard_index, index], "text": text} for index, text in enumerate(texts)]
        paths.append(directory / f"{shard_index}.jsonl")
        paths[-1].write_text(format_jsonl(records))
        for record in records:
            text = record["text"].lower() if lowercase else record["text"]
            ids_by_text[tuple(text.split())].append(record["id"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(duplicates, "_PARTITION_RECORDS", 5)
        summary = Pipeline([Duplicates(lowercase=lowercase)]).run(paths, directory / "out")
    kept = read_jsonl(directory / "out/kept")
    expected = [(ids[0], len(ids) - 1) for ids in ids_by_text.values()]
    assert [(record["id"], record["duplicates"]) for record in kept] == expected
    assert all(type(record["duplicates"]) is int for record in kept)
    assert summary.rejected == {"duplicates": sum(map(len, shards)) - len(ids_by_text)}


def test_only_records_within_all_bounds_count_as_copies(write_file, lm, tmp_path):
    table = "url,a,b,text\nx,1,23,qq zz qq\nx,1,23,the\nx,12,3,the\nx,1,23,the\n"
    steps = [Duplicates(field=["a", "b"]), Perplexity(lm, at_most=lm.perplexity(["the"]) + 1)]
    with ThreadPoolExecutor(2) as executor:
        Pipeline(steps).run(write_file(table, "a.csv"), tmp_path / "out", executor=executor)
    _, *kept_lines = (tmp_path / "out/kept/a.csv").read_text().splitlines()
    assert [line.split(",")[1:5] for line in kept_lines] == [
        ["1", "23", "the", "1"],
        ["12", "3", "the", "0"],
    ]
    rejected = read_jsonl(tmp_path / "out/rejected/a.csv.jsonl")
    actual = [(entry["line"], entry["reason"], entry["record"]["duplicates"]) for entry in rejected]
    assert actual == [(2, "perplexity", None), (5, "duplicates", 1)]
