"""The contract of every `train` method. test_model_file.py has the contract of their results."""

import functools
import inspect
import itertools
import math
import pickle
import signal
import time
import typing

import pytest

import fastnlp

#: For each kind of input, a function from texts to a trainer's positional arguments.
INPUT_BUILDERS = {
    "texts": lambda texts: [texts],
    "bitext": lambda texts: [((text, text.upper()) for text in texts)],
    "tagged": lambda texts: [([(word, word[-1]) for word in text.split()] for text in texts)],
    "labeled": lambda texts: [texts, [f"n{index % 3}" for index in range(len(texts))]],
    "clustered": lambda texts: [texts, fastnlp.BrownClusters.train(["the a of b"], clusters=2)],
}
TINY_NETWORK = {"dim": 8, "layers": 1, "epochs": 1}


class Trainer(typing.NamedTuple):
    input_kind: str
    #: The options of a fast run.
    options: dict
    #: The option that sets the number of passes, if training does not stop by converging.
    pass_count_option: str | None = None


TRAINERS = {
    "Aligner": Trainer("bitext", {"model": "ibm4", "classes": 4, "iterations": 1}, "iterations"),
    "AuthorTopics": Trainer("labeled", {"topics": 3, "iterations": 5}, "iterations"),
    "Bert": Trainer("texts", TINY_NETWORK | {"vocab_size": 200}, "epochs"),
    "BrownClusters": Trainer("texts", {"clusters": 8}),
    "CRF": Trainer("tagged", {"algorithm": "perceptron", "iterations": 2}, "iterations"),
    "ClassLM": Trainer("clustered", {}),
    "Cooccurrences": Trainer("texts", {"min_count": 1}),
    "Elmo": Trainer("texts", TINY_NETWORK | {"vocab_size": 200}, "epochs"),
    "FastText": Trainer("labeled", {"dim": 4, "epochs": 1, "buckets": 999}, "epochs"),
    "HMM": Trainer("tagged", {}),
    "HMM.train_unsupervised": Trainer("texts", {"states": 4, "iterations": 2}, "iterations"),
    "LDA": Trainer("texts", {"topics": 3, "iterations": 5}, "iterations"),
    "LSA": Trainer("texts", {"topics": 1}),
    "LabelCounts": Trainer("labeled", {}),
    "LogLinearLM": Trainer("texts", {"order": 2, "iterations": 3}),
    "LogisticRegression": Trainer("labeled", {"algorithm": "sgd", "epochs": 2}, "epochs"),
    "NaiveBayes": Trainer("labeled", {}),
    "NeuralLM": Trainer("texts", TINY_NETWORK | {"vocab_size": 200}, "epochs"),
    "NgramCounts": Trainer("texts", {}),
    "NgramLM": Trainer("texts", {}),
    "NoisyChannel": Trainer("bitext", {}),
    "PLSA": Trainer("texts", {"topics": 3, "iterations": 3}),
    "PmiVectors": Trainer("texts", {"dim": 1, "min_count": 1}),
    "Seq2Seq": Trainer("bitext", TINY_NETWORK | {"vocab_size": 260}, "epochs"),
    "Tokenizer": Trainer("texts", {"vocab_size": 400}),
    "Vectorizer": Trainer("texts", {}),
    "Word2Vec": Trainer("texts", {"dim": 8, "min_count": 1, "epochs": 1}, "epochs"),
    "WordCounts": Trainer("texts", {}),
}
INVALID_VALUES = {"int": [-1, 1.5, 10**30, "many"], "float": [-5, math.nan, math.inf, "many"]}

CLASSIFIERS = ["FastText", "LogisticRegression", "NaiveBayes"]
EMPTY_ERRORS = {name: "is empty" for name in TRAINERS if name not in ("LabelCounts", "WordCounts")}
ONE_WORD_ERRORS = {"PmiVectors": "positive PMI", "Word2Vec": "min_count"}
#: Tiny corpora, and the error of each trainer that must refuse one. The others must succeed.
TINY_CORPORA = [
    ([], EMPTY_ERRORS),
    ([""], EMPTY_ERRORS | dict.fromkeys(["FastText", "NaiveBayes"], "two classes")),
    (["a"], ONE_WORD_ERRORS | dict.fromkeys(CLASSIFIERS, "two classes")),
    (["cat dog", "dog"], {"Word2Vec": "`sample` to 0"}),
    (["", "cat", " "], ONE_WORD_ERRORS),
]

INTERRUPT_DELAY_SECONDS = 0.2
#: Far above the documented half second, and far below the duration of the interrupted calls.
INTERRUPT_TIMEOUT_SECONDS = 5

pytestmark = pytest.mark.filterwarnings("ignore::fastnlp.Notice")


def get_train_method(name):
    class_name, _, method_name = name.partition(".")
    return getattr(getattr(fastnlp, class_name), method_name or "train")


def train_model(name, texts, **options):
    trainer = TRAINERS[name]
    arguments = INPUT_BUILDERS[trainer.input_kind](texts)
    return get_train_method(name)(*arguments, **trainer.options | options)


def find_numeric_options(name):
    """Maps each numeric option of a trainer to "int" or "float"."""
    parameters = inspect.signature(get_train_method(name)).parameters
    annotations = {option: parameter.annotation for option, parameter in parameters.items()}
    if is_network(name):
        annotations |= fastnlp.neural.Training.__annotations__
    type_names = {
        option: repr(annotation).removeprefix("<class ").strip("'>").split(" | ")[0]
        for option, annotation in annotations.items()
    }
    return {option: text for option, text in type_names.items() if text in INVALID_VALUES}


def is_network(name):
    return "layers" in TRAINERS[name].options


@pytest.fixture(params=TRAINERS)
def name(request):
    return request.param


def test_the_table_lists_every_trainable_class():
    trainable = {name for name in fastnlp.__all__ if hasattr(getattr(fastnlp, name), "train")}
    assert trainable == {name.partition(".")[0] for name in TRAINERS}


def test_training_is_deterministic_at_any_thread_count(name, train_sentences, serialize_model):
    """A network sums its gradients per thread, so it is deterministic only for one thread count."""
    if is_network(name):
        texts, thread_counts = train_sentences[:150], (3, 3)
    else:
        texts, thread_counts = train_sentences * 8, (1, 3)
    first, second = (train_model(name, texts, threads=count) for count in thread_counts)
    assert serialize_model(first) == serialize_model(second)


@pytest.mark.parametrize(("texts", "expected_errors"), TINY_CORPORA)
def test_a_tiny_corpus_gives_a_model_or_the_expected_error(name, texts, expected_errors):
    if name in expected_errors:
        with pytest.raises(ValueError, match=expected_errors[name]):
            train_model(name, texts)
    else:
        model = train_model(name, texts)
        assert repr(pickle.loads(pickle.dumps(model))) == repr(model)


def test_an_invalid_option_is_named_as_data(name, train_sentences):
    options = find_numeric_options(name)
    assert "threads" in options
    for option, type_name in options.items():
        for value in INVALID_VALUES[type_name]:
            with pytest.raises((ValueError, TypeError), match=option) as error:
                train_model(name, train_sentences[:20], **{option: value})
            assert option in [parameter.name for parameter in error.value.args[0].parameters]
    with pytest.raises(TypeError, match="color"):
        train_model(name, train_sentences[:20], color=1)


@pytest.mark.parametrize("name", [*CLASSIFIERS, "Vectorizer"])
def test_buckets_over_the_memory_budget_are_refused(name, train_sentences):
    with pytest.raises(ValueError, match=r"buckets.* takes at least"):
        train_model(name, train_sentences, buckets=2**28, memory="1GB")


@pytest.fixture
def measure_interrupt_latency():
    """Interrupts a call as Ctrl-C would, and returns the seconds that it took to stop."""
    if not hasattr(signal, "setitimer"):
        pytest.skip("needs interval timers")

    def measure(call):
        start_time = time.monotonic()
        signal.setitimer(signal.ITIMER_REAL, INTERRUPT_DELAY_SECONDS)
        with pytest.raises(KeyboardInterrupt):
            call()
        return time.monotonic() - start_time - INTERRUPT_DELAY_SECONDS

    previous_handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield measure
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous_handler)


def test_ctrl_c_stops_training_and_leaves_the_trainer_usable(
    name, train_sentences, serialize_model, write_file, measure_interrupt_latency
):
    trainer = TRAINERS[name]
    expected = serialize_model(train_model(name, train_sentences[:40]))
    if trainer.pass_count_option:
        options = {trainer.pass_count_option: 10_000}
        call = functools.partial(train_model, name, train_sentences * 20, **options)
    elif trainer.input_kind == "labeled":
        lines = (f"n{index % 3}\t{text}\n" for index, text in enumerate(train_sentences * 50))
        corpus = fastnlp.Corpus([write_file("".join(lines))] * 5000)
        call = functools.partial(get_train_method(name), corpus, **trainer.options)
    else:
        call = functools.partial(train_model, name, itertools.cycle(train_sentences))
    assert measure_interrupt_latency(call) < INTERRUPT_TIMEOUT_SECONDS
    assert serialize_model(train_model(name, train_sentences[:40])) == expected
