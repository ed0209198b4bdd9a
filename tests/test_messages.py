"""Messages keep their parameters as data, across the Rust boundary and between processes."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import pytest

from fastnlp import Corpus, FormatError, Message, Notice, Parameter
from fastnlp._internal.distributed import map_shards
from fastnlp._internal.job import Job, emit_notice

MESSAGE = Message(t"raise {Parameter('memory')} or pass {Parameter('errors', 'skip')}")


def test_wrapping_an_exception_keeps_its_parameters():
    wrapped = Message(t"{'a.txt'!r}, line {3:02}: {ValueError(MESSAGE)}")
    assert wrapped == "'a.txt', line 03: raise `memory` or pass errors=\"skip\""
    assert wrapped.parameters == MESSAGE.parameters


def test_pickling_an_exception_keeps_its_parameters():
    assert pickle.loads(pickle.dumps(ValueError(MESSAGE))).args[0].segments == MESSAGE.segments


def test_an_error_from_rust_has_its_parameters(write_file):
    with pytest.raises(FormatError) as caught:
        list(Corpus(write_file(b"\xff label=spam\n")))
    assert caught.value.args[0].parameters == [
        Parameter("encoding"),
        Parameter("errors", "replace"),
        Parameter("errors", "skip"),
    ]


def test_a_notice_from_a_worker_process_keeps_its_parameters():
    executor = ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn"))
    with executor, pytest.warns(Notice) as caught:
        list(map_shards(executor, emit_notice, [MESSAGE], Job()))
    (warning,) = caught
    assert warning.message.args[0].segments == MESSAGE.segments
