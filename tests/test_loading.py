"""Format detection, the registry of model kinds, and the options of `load`."""

import importlib
import subprocess
import sys

import pytest

import fastnlp
from fastnlp._internal.formats import detect_model_format
from fastnlp._internal.registry import PACKAGE_KINDS, find_model_class, registered_classes


def test_the_registry_lists_every_kind_under_the_package_of_its_class():
    for package in PACKAGE_KINDS:
        importlib.import_module(f"fastnlp.{package}")
    for name in fastnlp.__all__:
        getattr(fastnlp, name)
    actual = {
        kind: cls.__module__.split(".")[1]
        for kind, cls in registered_classes.items()
        if cls.__module__.startswith("fastnlp.")
    }
    assert actual == {kind: package for package, kinds in PACKAGE_KINDS.items() for kind in kinds}


def test_a_kind_is_found_before_its_package_is_imported():
    code = (
        "from fastnlp._internal.registry import PACKAGE_KINDS, find_model_class\n"
        "for kinds in PACKAGE_KINDS.values():\n"
        "    for kind in kinds:\n"
        "        assert find_model_class(kind)._kind == kind"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_unknown_kind_is_a_format_error():
    with pytest.raises(fastnlp.FormatError, match="no model of kind 'future'"):
        find_model_class("future")


@pytest.mark.parametrize(
    ("contents", "loader", "name"),
    [
        (b"\x38\0\0\0\0\0\0\0{", "fastnlp", "fastnlp"),
        (b"mmap lm http://kheafield.com/code", "kenlm", "kenlm"),
        (b"lCRF\0\0\0\0FOMC", "crfsuite", "crfsuite"),
        ((793_712_314).to_bytes(4, "little"), "fasttext", "fasttext"),
        (b'{"model": {}}', "tokenizer", "huggingface"),
        (b"#version: 0.2\n", "tokenizer", "subword-nmt"),
        (b"\n0110\tthe\t12\n", "clusters", "paths"),
        (b"2 2\nthe 1 2\ncat 3 4\n", "vectors", "word2vec"),
        (b"\n\n\n\\data\\\nngram 1=3\n", "arpa", "arpa"),
        (b"", "arpa", "arpa"),
    ],
)
def test_a_format_is_detected_from_the_first_bytes(write_file, contents, loader, name):
    assert detect_model_format(write_file(contents)) == (loader, name)


def test_a_directory_is_a_checkpoint_only_if_it_has_a_config(write_file, tmp_path):
    write_file("[PAD]\n[UNK]\n", "vocab.txt")
    assert detect_model_format(tmp_path) == ("tokenizer", "vocab.txt")
    write_file("{}", "config.json")
    assert detect_model_format(tmp_path) == ("checkpoint", "huggingface")


@pytest.mark.parametrize(
    "option", [{"tokenizer": "words"}, {"lowercase": False}, {"encoding": "gbk"}]
)
def test_an_option_that_the_file_determines_is_rejected(lm, tmp_path, option):
    lm.save(tmp_path / "model")
    with pytest.raises(ValueError, match="omit") as caught:
        fastnlp.load(tmp_path / "model", **option)
    assert [parameter.name for parameter in caught.value.args[0].parameters] == list(option)
