"""Running a pipeline over JSONL, and scoring texts in memory."""

import collections
import gzip
import json
import re

import pytest

import fastnlp
from fastnlp import FormatError, Notice, Pipeline
from fastnlp.pipeline import Alignment, Duplicates, Label, Perplexity
from tests.pipeline.helpers import SENTENCE_PAIRS, read_jsonl


def test_every_record_is_kept_or_rejected_by_the_first_failing_step(
    crawl, texts, direction_classifier, lm, max_perplexity, tmp_path
):
    pipeline = Pipeline(
        [
            Label(direction_classifier, name="language", keep="en", at_least=0.6),
            Perplexity(lm, at_most=max_perplexity),
        ]
    )
    summary = pipeline.run(crawl, tmp_path / "out")

    predictions = [ranked[0] for ranked in direction_classifier.predict_top(texts, 1)]
    perplexities = lm.scores(texts).perplexity
    expected_reasons = []
    for (label, probability), perplexity in zip(predictions, perplexities, strict=True):
        if label != "en" or probability < 0.6:
            expected_reasons.append("language")
        else:
            expected_reasons.append("perplexity" if perplexity > max_perplexity else None)
    kept, rejected = read_jsonl(tmp_path / "out/kept"), read_jsonl(tmp_path / "out/rejected")
    expected_ids = [index for index, reason in enumerate(expected_reasons) if not reason]
    assert [record["id"] for record in kept] == expected_ids
    assert [entry["reason"] for entry in rejected] == list(filter(None, expected_reasons))
    assert (summary.records, summary.kept, summary.malformed) == (len(texts), len(expected_ids), 0)
    assert summary.rejected == collections.Counter(filter(None, expected_reasons))
    assert summary.kept and all(summary.rejected.values())
    for record in kept:
        assert (record["language"], record["language_score"]) == predictions[record["id"]]
        assert record["perplexity"] == pytest.approx(perplexities[record["id"]])
    for entry in rejected:
        assert ("perplexity" in entry["record"]) == (entry["reason"] == "perplexity")
    # The original bytes of a record are preserved, including its spacing and number format.
    kept_text = (tmp_path / "out/kept/deep/a.jsonl").read_text()
    assert re.match(r'\{"id":\d+,  "big": 1\.10, "text"', kept_text)
    assert json.loads((tmp_path / "out/summary.json").read_text())["kept"] == len(kept)
    assert pipeline.scores(texts)["reason"].tolist() == expected_reasons


def test_malformed_records_are_rejected_with_their_line_numbers(write_file, lm, tmp_path):
    lines = [
        b'\xef\xbb\xbf{"Text": "the"} ',
        b"",
        b"{oops",
        b'{"text": null}',
        b'{"text": "\xff"}',
        rb'{"text": "\ud800"}',
        b'{"text": ""}',
    ]
    path = write_file(b"\r\n".join(lines), "a.jsonl")
    with pytest.warns(Notice, match="malformed records.*: 4"):
        summary = Pipeline([Perplexity(lm)]).run(path, tmp_path / "out")
    assert (summary.records, summary.kept) == (6, 2)
    assert read_jsonl(tmp_path / "out/kept")[1]["perplexity"] is None
    actual = [(entry["line"], entry["raw"][:2]) for entry in read_jsonl(tmp_path / "out/rejected")]
    assert actual == [(3, "{o"), (4, '{"'), (5, '{"'), (6, '{"')]


@pytest.mark.parametrize(
    ("name", "contents", "error_type", "message"),
    [
        ("a.jsonl", '{"words": "a"}', FormatError, 'line 1: no field "text"'),
        ("a.jsonl", '{"text": "a", "perplexity": 1}', ValueError, 'field "perplexity" already'),
        ("a.gz", gzip.compress(b"the\n" * 99, mtime=0)[:-9], FormatError, "truncated"),
    ],
)
def test_an_unusable_shard_stops_the_run_without_output(
    write_file, lm, tmp_path, name, contents, error_type, message
):
    with pytest.raises(error_type, match=message):
        Pipeline([Perplexity(lm)]).run(write_file(contents, name), tmp_path / "out")
    assert not list((tmp_path / "out/kept").iterdir())


def test_scores_takes_several_fields_by_name(aligner, language_classifier):
    pipeline = Pipeline([Label(language_classifier, field="target", keep="fr"), Alignment(aligner)])
    english, french = zip(*SENTENCE_PAIRS, strict=True)
    assert pipeline.scores(source=english, target=french)["reason"].tolist() == [None] * 4
    with pytest.raises(TypeError, match="target and source"):
        pipeline.scores(english)


def test_scores_rejects_steps_that_need_the_whole_corpus():
    with pytest.raises(ValueError, match="whole corpus"):
        Pipeline([Duplicates()]).scores(["a"])


def test_the_bounds_of_a_label_step_are_probabilities(language_classifier):
    with pytest.raises(ValueError, match="probability"):
        Label(language_classifier, at_least=65)


@pytest.mark.filterwarnings("ignore::fastnlp.Notice")
def test_models_that_run_in_python_give_their_own_scores(train_sentences, texts, lm):
    encoder = fastnlp.Elmo.train(train_sentences[:20], dim=4, epochs=1)
    classifier = encoder.finetune(texts[:2], ["a", "b"])
    mixture = fastnlp.MixtureLM([lm, lm])
    documents = [f"{texts[0]}\n\n{texts[1]}", "", texts[2]]
    steps = [Perplexity(lm), Perplexity(mixture, name="mixed"), Label(classifier, label="b")]
    scores = Pipeline(steps).scores(documents)
    assert scores["mixed"] == pytest.approx(scores["perplexity"], rel=1e-5, nan_ok=True)
    assert scores["perplexity"][0] == pytest.approx(lm.perplexity(texts[:2]))
    assert scores["label"] == pytest.approx(classifier.predict_proba(documents)[:, 1], abs=1e-5)
