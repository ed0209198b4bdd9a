"""The output directory: resuming runs, and protecting existing files."""

import hashlib
import json
import math

import numpy as np
import pytest

import fastnlp
from fastnlp import Pipeline
from fastnlp.pipeline import Alignment, Duplicates, Label, Perplexity
from tests.pipeline.helpers import read_jsonl


@pytest.mark.parametrize("pass_count", [1, 2])
def test_an_interrupted_run_resumes_without_repeating_shards(
    crawl, lm, max_perplexity, tmp_path, monkeypatch, pass_count
):
    limits = {"at_most": max_perplexity} if pass_count == 1 else {"percentile": (10, 60)}
    pipeline = Pipeline([Perplexity(lm, **limits)])
    expected = pipeline.run(crawl, tmp_path / "uninterrupted", threads=1)
    process_shard, calls = Pipeline._process_shard, []

    def interrupt_once_per_pass(self, *arguments):
        calls.append(arguments)
        if len(calls) in (2, 6):
            raise KeyboardInterrupt
        process_shard(self, *arguments)

    monkeypatch.setattr(Pipeline, "_process_shard", interrupt_once_per_pass)
    for _ in range(pass_count):
        with pytest.raises(KeyboardInterrupt):
            pipeline.run(crawl, tmp_path / "out")
        assert not (tmp_path / "out/summary.json").exists()
    assert pipeline.run(crawl, tmp_path / "out", threads=3) == expected
    # Each pass has three shards and one interrupted call.
    assert len(calls) == 4 * pass_count
    assert read_jsonl(tmp_path / "out/kept") == read_jsonl(tmp_path / "uninterrupted/kept")
    with pytest.raises(FileExistsError, match="other inputs, steps or models"):
        Pipeline([Perplexity(lm.compact(4), **limits)]).run(crawl, tmp_path / "out")


# The literals below were recorded from commit 8b9277e. Changing the step identities or the hashed
# text makes the output directories of earlier versions impossible to resume.
NO_LIMITS = "'at_least': None, 'at_most': None, 'percentile': None"
LABEL_IDENTITY = (
    "['Label', {'name': 'label', 'fields': [None], 'models': [4573773111083814092], "
    "'at_least': 0.5, 'at_most': None, 'percentile': None, 'label': None, 'preset': None, "
    "'labels': ['animal', 'other'], 'keep': ['animal']}]"
)
DUPLICATES_IDENTITY = (
    f"['Duplicates', {{'name': 'duplicates', 'fields': [None], 'models': [], {NO_LIMITS}, "
    "'lowercase': False}]"
)
STORED_ROWS = [
    [0, 0, 1, 344175106803355, 1904326220181025],
    [1, 1, 1, math.nan, math.nan],
    [0, 0, 1, 344175106803355, 1904326220181025],
]


def test_a_run_of_an_earlier_version_resumes_from_its_stored_rows(write_file, tmp_path):
    # The steps would reject these lines, so the result shows that the stored rows were used.
    path = write_file("first\nsecond\nthird\n", "a.txt")
    options = {"paths": [path], "field": None, "encoding": None, "errors": "strict", "format": None}
    inputs = [(options, path.stat().st_size, path.stat().st_mtime_ns)]
    digest = hashlib.sha256(repr([[LABEL_IDENTITY, DUPLICATES_IDENTITY], inputs]).encode())
    state_directory = tmp_path / "out/.fastnlp"
    (state_directory / "drafts/interrupted").mkdir(parents=True)
    (state_directory / "run.json").write_text(json.dumps({"run": digest.hexdigest()}))
    np.array(STORED_ROWS, float).tofile(state_directory / "0.rows")

    classifier = fastnlp.RuleClassifier({"animal": ["cat", "dog"]})
    with pytest.raises(FileExistsError, match="other inputs, steps or models"):
        Pipeline([Label(classifier, keep="animal"), Duplicates()]).run(path, tmp_path / "out")
    pipeline = Pipeline([Label(classifier, keep="animal", at_least=0.5), Duplicates()])
    assert pipeline.run(path, tmp_path / "out").rejected == {"label": 1, "duplicates": 1}
    assert (tmp_path / "out/kept/a.txt").read_text() == "first\n"
    assert not (state_directory / "drafts").exists()


@pytest.mark.filterwarnings("ignore::fastnlp.Notice")
def test_step_identities_equal_those_of_earlier_versions(
    lm, aligner, write_file, tmp_path, monkeypatch
):
    monkeypatch.setattr(Pipeline, "run", lambda pipeline, *_, **__: pipeline.steps[0])
    path, like = write_file("a cat\nthe sky\n"), ["a cat"] * 3
    expected_options = {
        Perplexity(lm): "'preset': None, 'name': 'perplexity', 'fields': [None], "
        f"'models': [], {NO_LIMITS}",
        Alignment(aligner): "'name': 'alignment', 'fields': ['source', 'target'], "
        f"'models': [], {NO_LIMITS}",
        fastnlp.select(path, tmp_path, like=like, share=0.5): "'name': 'difference', "
        f"'fields': [None], 'models': [], {NO_LIMITS}, 'count': None, 'share': 0.5",
        fastnlp.select(path, tmp_path, like=like, count=1, method="dsir", buckets=1): "'name': "
        f"'importance', 'fields': [None], 'models': [], {NO_LIMITS}, 'count': 1, 'share': 0, "
        """'features': '{"buckets": 1, "min_tokens": 100}', 'weights': [0.0], 'seed': 0""",
    }
    class_names = ["Perplexity", "Alignment", "_Difference", "_Importance"]
    for (step, options), class_name in zip(expected_options.items(), class_names, strict=True):
        # The checksums of trained models depend on the test corpus, so they are left out.
        step.models = []
        assert step._compute_identity() == f"['{class_name}', {{{options}}}]"


def test_a_directory_with_inputs_or_other_files_is_refused(crawl, lm, tmp_path, write_file):
    with pytest.raises(ValueError, match="inside the output directory"):
        Pipeline([Perplexity(lm)]).run(crawl, tmp_path / "in")
    with pytest.raises(FileExistsError, match="new or empty"):
        Pipeline([Perplexity(lm)]).run(write_file("the"), tmp_path / "in")


def test_two_shards_never_share_an_output(language_classifier, write_file, tmp_path):
    paths = [write_file("the cat", "a.txt"), write_file('{"text": "le chat"}', "a.txt.jsonl")]
    with pytest.raises(ValueError, match=r"would share .*a\.txt\.jsonl"):
        Pipeline([Label(language_classifier)]).run(paths, tmp_path / "out")


@pytest.mark.parametrize("name", ["a.tsv", "a.txt"])
def test_a_run_that_fails_on_a_missing_field_leaves_the_directory_usable(
    language_classifier, write_file, tmp_path, name
):
    path = write_file("the cat\tle chat\n", name)
    with pytest.raises(ValueError, match=r"""['"]de['"]"""):
        Pipeline([Label(language_classifier, field="de")]).run(path, tmp_path / "out")
    step = Label(language_classifier, field="target", keep="fr")
    assert Pipeline([step]).run(path, tmp_path / "out").kept == 1
