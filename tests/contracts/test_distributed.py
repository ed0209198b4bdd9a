"""Distributed jobs over shards, on a Dask cluster of two processes on the loopback interface."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastnlp
from fastnlp import Corpus, Notice, Pipeline
from fastnlp.pipeline import Perplexity

pytestmark = pytest.mark.filterwarnings("ignore::fastnlp.Notice")


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "host": "127.0.0.1"}
    options |= {"protocol": "tcp://", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(**options, scheduler_kwargs={"dashboard": False}) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["threads", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("client").get_executor(pure=False)
    else:
        with ThreadPoolExecutor(2) as pool:
            yield pool


@pytest.fixture
def write_shards(tmp_path):
    """Writes lines to `count` files, followed by an empty file."""

    def write(lines, count=3):
        parts = [*np.array_split(np.array(lines, object), count), []]
        for index, part in enumerate(parts):
            (tmp_path / f"{index:02}.txt").write_text("".join(f"{line}\n" for line in part))
        return Corpus(tmp_path / "??.txt")

    return write


@pytest.mark.parametrize(
    "options", [{"order": 3, "prune": 1}, {"vocab_size": 99, "min_count": 2, "lowercase": True}]
)
def test_distributed_ngram_training_equals_local(
    executor, write_shards, train_sentences, serialize_model, options
):
    corpus = write_shards([*train_sentences, *[""] * 200], 19)
    assert serialize_model(
        fastnlp.NgramLM.train(corpus, executor=executor, **options)
    ) == serialize_model(fastnlp.NgramLM.train(corpus, **options))


def test_distributed_tokenizer_training_and_encoding_equal_local(
    executor, write_shards, train_sentences, tmp_path
):
    corpus = write_shards(train_sentences)
    tokenizer = fastnlp.Tokenizer.train(corpus, vocab_size=400, executor=executor)
    assert tokenizer == fastnlp.Tokenizer.train(corpus, vocab_size=400)
    files = tokenizer.encode_to(corpus, tmp_path / "ids", shard_tokens=9000, executor=executor)
    assert np.array_equal(
        np.concatenate([np.load(path) for path in files]), tokenizer.encode(corpus).values
    )
    assert len(list((tmp_path / "ids").iterdir())) == 2 * len(files)


def test_distributed_naive_bayes_equals_local(
    executor, write_shards, labeled_texts, serialize_model
):
    corpus = write_shards(
        sorted(f"{label}\t{text}" for text, label in zip(*labeled_texts[0], strict=True)), 9
    )
    options = {"ngrams": 2, "min_count": 2}
    assert serialize_model(
        fastnlp.NaiveBayes.train(corpus, executor=executor, **options)
    ) == serialize_model(fastnlp.NaiveBayes.train(corpus, **options))


def test_distributed_alignment_equals_local(
    executor, write_shards, train_sentences, serialize_model
):
    corpus = write_shards([f"{text} ||| {text.upper()[::-1]}" for text in train_sentences[:400]])
    assert serialize_model(fastnlp.Aligner.train(corpus, executor=executor)) == serialize_model(
        fastnlp.Aligner.train(corpus)
    )


def test_distributed_baum_welch_matches_local(executor, write_shards, train_sentences):
    corpus = write_shards(train_sentences)
    local, distributed = (
        fastnlp.HMM.train_unsupervised(corpus, states=5, iterations=4, executor=option)
        for option in (None, executor)
    )
    assert distributed.history == pytest.approx(local.history, rel=1e-6)
    np.testing.assert_allclose(distributed.emissions, local.emissions, atol=1e-5)


def test_distributed_topic_models_match_local(executor, write_shards, labeled_texts):
    corpus = write_shards(labeled_texts[0][0])
    local, distributed = (
        fastnlp.PLSA.train(corpus, topics=5, iterations=8, executor=option)
        for option in (None, executor)
    )
    np.testing.assert_allclose(distributed.topic_word, local.topic_word, atol=1e-5)
    np.testing.assert_allclose(distributed.doc_topic, local.doc_topic, atol=1e-4)
    local, distributed = (
        fastnlp.LDA.train(corpus, topics=5, method="online", executor=option)
        for option in (None, executor)
    )
    assert distributed.doc_topic.shape == local.doc_topic.shape
    assert distributed.perplexity(labeled_texts[1][0]) == pytest.approx(
        local.perplexity(labeled_texts[1][0]), rel=0.05
    )


def test_errors_and_notices_propagate_from_workers(executor, write_file):
    files = [write_file("a b\n", "a"), write_file(b"a\n\xff\n", "b")]
    with pytest.raises(fastnlp.FormatError, match="b, line 2"):
        fastnlp.NgramCounts.train(files, executor=executor)
    with pytest.warns(Notice, match="bad records skipped"):
        assert fastnlp.NgramCounts.train(Corpus(files, errors="skip"), executor=executor)["a"] == 2
    with pytest.raises(ValueError, match="needs files"):
        fastnlp.NgramCounts.train(["a b"], executor=executor)


def test_a_pipeline_survives_a_killed_worker(client, write_shards, train_sentences, lm, tmp_path):
    class KillingExecutor:
        """Kills the first worker that receives the third shard."""

        def submit(self, work, payload, shard, *arguments):
            def run_or_exit(*task_arguments):
                if shard.index == 2 and not marker_path.exists():
                    marker_path.touch()
                    os._exit(1)
                return work(*task_arguments)

            return client.get_executor(pure=False).submit(run_or_exit, payload, shard, *arguments)

    corpus, marker_path, pipeline = (
        write_shards(train_sentences, 5),
        tmp_path / "killed",
        Pipeline([Perplexity(lm, percentile=(0, 40))]),
    )
    assert pipeline.run(
        corpus, tmp_path / "distributed", executor=KillingExecutor()
    ) == pipeline.run(corpus, tmp_path / "local")
    for name in (path.name for path in corpus.paths):
        assert (tmp_path / "distributed/kept" / name).read_bytes() == (
            tmp_path / "local/kept" / name
        ).read_bytes()
    assert marker_path.exists()


def test_commands_run_on_a_scheduler(client, run_cli, write_shards, train_sentences, lm, tmp_path):
    write_shards(train_sentences)
    run_cli(f"lm train '??.txt' --order 4 -o distributed --scheduler {client.scheduler.address}")
    assert (tmp_path / "distributed").read_bytes() == (tmp_path / "lm").read_bytes()
    line = "select '??.txt' --like test.txt --count 9 -o out --json"
    line += f" --scheduler {client.scheduler.address}"
    assert json.loads(run_cli(line))["kept"] == 9
