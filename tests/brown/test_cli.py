"""The `fastnlp brown` commands, and the other commands that read clusters."""

import json

import pytest

import fastnlp


@pytest.fixture(autouse=True)
def clusters_file(clusters, tmp_path):
    clusters.save(tmp_path / "clusters")
    return tmp_path / "clusters"


def test_train_matches_the_api(run_cli, clusters_file, tmp_path):
    run_cli("brown train train.txt.gz --clusters 40 -o trained")
    assert (tmp_path / "trained").read_bytes() == clusters_file.read_bytes()
    paths_text = run_cli("brown train train.txt.gz --clusters 40 --format paths -o -")
    assert paths_text == run_cli("export clusters -o -")


def test_show_prints_the_selected_clusters(run_cli, clusters):
    assert len(run_cli("brown show clusters --clusters 7").splitlines()) == 7
    members = clusters.members(clusters["the"])
    expected = {"bits": clusters["the"], "size": len(members), "words": members[:2]}
    assert json.loads(run_cli("brown show clusters the -k 2 --json")) == expected
    assert "'xyzzy' has no cluster" in run_cli("brown show clusters xyzzy", status=1)


def test_class_model_can_be_mixed(
    run_cli, clusters, lm, train_sentences, held_out_sentences, tmp_path, serialize_model
):
    run_cli("brown lm clusters train.txt.gz -o classes")
    expected = fastnlp.ClassLM.train(train_sentences, clusters)
    assert (tmp_path / "classes").read_bytes() == serialize_model(expected)
    run_cli("lm mix lm classes -o mixed")
    perplexity = json.loads(run_cli("lm evaluate mixed test.txt --json"))["perplexity"]
    assert perplexity < lm.evaluate(held_out_sentences).perplexity


def test_tag_train_stores_the_clusters(run_cli, clusters, tmp_path):
    run_cli("tag train - --clusters clusters -o crf", b"the/D name/N\n")
    assert fastnlp.load(tmp_path / "crf").clusters.paths == clusters.paths


def test_report_accepts_clusters_but_not_an_ngram_model(run_cli, tmp_path):
    run_cli("report clusters -o page.html")
    assert "40 clusters" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "no report for <NgramLM" in run_cli("report lm -o other.html", status=1)
