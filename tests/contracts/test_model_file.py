"""Saving, loading and pickling, for every kind of model."""

import copy
import json
import multiprocessing
import os
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.reduction import ForkingPickler

import pytest

import fastnlp
from fastnlp import Aligner, FormatError, NgramLM
from tests.support.corpus import DATA_DIRECTORY
from tests.support.models import MODEL_FACTORIES, TEXTS, compute_outputs


def read_fixture_json(name):
    return json.loads((DATA_DIRECTORY / name).read_text(encoding="utf-8"))


def test_loaded_and_copied_models_equal_the_original(kind, model_path, serialize_model):
    model = MODEL_FACTORIES[kind]()
    loaded = fastnlp.load(model_path)
    for duplicate in (
        loaded,
        pickle.loads(pickle.dumps(model)),
        pickle.loads(pickle.dumps(loaded)),
        copy.deepcopy(model),
    ):
        assert type(duplicate) is type(model)
        assert repr(duplicate) == repr(model)
        assert compute_outputs(duplicate) == compute_outputs(model)
        assert serialize_model(duplicate) == model_path.read_bytes()


def test_a_model_can_be_shared_by_threads_and_a_forked_process(model_path):
    model = fastnlp.load(model_path)
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(compute_outputs, [model] * 8))
    assert outputs == [compute_outputs(model)] * 8
    if hasattr(os, "fork"):
        child = multiprocessing.get_context("fork").Process(
            target=lambda: os._exit(compute_outputs(model) != outputs[0]), daemon=True
        )
        child.start()
        child.join(60)
        assert child.exitcode == 0


def test_batch_methods_return_one_result_per_record(kind):
    model = MODEL_FACTORIES[kind]()
    assert type(model).__name__ in repr(model) and "0x" not in repr(model)
    records = ["", "THE dog", " ", *TEXTS]
    names = ["predict", "tag_batch", "transform", "embed", "encode", "translate", "log_prob"]
    if isinstance(model, Aligner | fastnlp.Seq2Seq):
        records = [(text, text) for text in records]
        names = ["align", "score"] if isinstance(model, Aligner) else ["log_prob"]
    for method in filter(None, (getattr(model, name, None) for name in names)):
        for record_count in (0, 1, len(records)):
            result = method(records[:record_count])
            assert (result.shape[0] if hasattr(result, "shape") else len(result)) == record_count


def test_files_of_format_version_1_still_open(kind):
    """The fixtures are never regenerated: later releases must read them unchanged."""
    path = DATA_DIRECTORY / f"{kind}.v1"
    assert fastnlp.info(path)["format_version"] == 1
    expected = read_fixture_json("answers.json")[path.name]
    assert compute_outputs(fastnlp.load(path)) == pytest.approx(expected, rel=1e-5)


def test_pickles_of_format_version_1_still_open(kind):
    """A pickle has the bytes of the model file, and the module that the class had at the time."""
    path = DATA_DIRECTORY / f"{kind}.v1"
    module_name, _, class_name = read_fixture_json("pickled_classes.json")[kind].rpartition(".")
    contents = path.read_bytes()
    pickled = b"".join(
        [
            b"cfastnlp.model\n_from_bytes\n",
            f"c{module_name}\n{class_name}\n".encode(),
            pickle.BINBYTES + len(contents).to_bytes(4, "little") + contents,
            pickle.TUPLE2 + pickle.REDUCE + pickle.STOP,
        ]
    )
    assert compute_outputs(pickle.loads(pickled)) == compute_outputs(fastnlp.load(path))


def test_the_file_is_safetensors_with_one_metadata_entry(model_path):
    with pytest.importorskip("safetensors").safe_open(model_path, "numpy") as file:
        (entry,) = file.metadata().values()
        assert file.get_tensor("checksum").tobytes() == model_path.read_bytes()[-8:]
    metadata = fastnlp.info(model_path)
    assert json.loads(entry) == {
        name: metadata[name] for name in ("kind", "format_version", "options")
    }


def test_workers_receive_the_path_and_detect_a_replaced_file(model_path):
    model = fastnlp.load(model_path)
    expected = compute_outputs(model)
    pickled = bytes(ForkingPickler.dumps(model))
    assert len(pickled) < min(500, len(pickle.dumps(model)))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(compute_outputs, [model]) == expected
    NgramLM.train(["other"]).save(model_path)
    assert compute_outputs(model) == expected
    with pytest.raises(FormatError, match="was replaced"):
        pickle.loads(pickled)


def test_truncated_and_foreign_files_are_format_errors(model_path, tmp_path):
    contents = model_path.read_bytes()
    lengths = (0, 5, 9, 100, len(contents) // 2, len(contents) - 1)
    foreign_header = b'{"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}'
    foreign_file = len(foreign_header).to_bytes(8, "little") + foreign_header + b"x"
    for data, message in [
        *((contents[:length], "") for length in lengths),
        (pickle.dumps({}), "neither"),
        (foreign_file, "not a fastnlp model"),
        (contents.replace(b'format_version\\":1', b'format_version\\":9'), "upgrade"),
        (re.sub(rb'(kind\\":\\")...', rb"\1new", contents), "no model of kind"),
        (b"mmap lm http", "KenLM binary"),
    ]:
        (tmp_path / "bad").write_bytes(data)
        with pytest.raises(FormatError, match=f"bad.*{message}"):
            fastnlp.load(tmp_path / "bad")
    with pytest.raises(FileNotFoundError):
        fastnlp.load(tmp_path / "missing")


def test_saving_preserves_permissions_and_symlinks(lm, tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch()
    lm.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_mode == target.stat().st_mode
    target.chmod(0o600)
    link.symlink_to("target")
    lm.save(link)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o600
    assert target.read_bytes() == (tmp_path / "model").read_bytes()
    with pytest.raises(FileNotFoundError, match="missing"):
        lm.save(tmp_path / "missing" / "model")


@pytest.mark.parametrize("kind", [kind for kind in MODEL_FACTORIES if kind.endswith("-lm")])
def test_a_language_model_contains_its_vocabulary(kind):
    model = MODEL_FACTORIES[kind]()
    assert model.vocabulary[-1] in model and "never seen" not in model
