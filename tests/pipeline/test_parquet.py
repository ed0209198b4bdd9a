"""Pipelines over Parquet."""

import pytest

from fastnlp import Notice, Pipeline
from fastnlp.pipeline import Label, Perplexity

arrow = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")


@pytest.mark.parametrize("pass_count", [1, 2])
def test_rows_are_partitioned_and_gain_columns(
    texts, lm, max_perplexity, direction_classifier, tmp_path, pass_count
):
    # The id column is named "reason", so the rejection reason needs another name.
    table = arrow.table({"reason": range(len(texts) + 1), "text": [*texts, None]})
    parquet.write_table(table, tmp_path / "a.parquet")
    limits = {"at_most": max_perplexity} if pass_count == 1 else {"percentile": (0, 50)}
    pipeline = Pipeline([Label(direction_classifier), Perplexity(lm, **limits)])
    with pytest.warns(Notice, match="malformed"):
        summary = pipeline.run(tmp_path / "a.parquet", tmp_path / "out")
    kept = parquet.read_table(tmp_path / "out/kept/a.parquet").to_pydict()
    rejected = parquet.read_table(tmp_path / "out/rejected/a.parquet").to_pydict()
    assert sorted(kept["reason"] + rejected["reason"]) == table["reason"].to_pylist()
    assert kept["label"] == direction_classifier.predict(kept["text"])
    assert len(kept["text"]) == summary.kept
    assert max(kept["perplexity"]) < min(rejected["perplexity"][:-1])
    assert rejected["rejection_reason"][-2:] == ["perplexity", "malformed"]


def test_a_column_of_token_lists_is_scored(language_classifier, tmp_path):
    table = arrow.table({"label": ["x", "y"], "text": [["the", "cat"], ["le", "chat"]]})
    parquet.write_table(table, tmp_path / "a.parquet")
    step = Label(language_classifier, name="language", keep="fr")
    assert Pipeline([step]).run(tmp_path / "a.parquet", tmp_path / "out").kept == 1
