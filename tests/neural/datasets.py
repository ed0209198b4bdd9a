"""Small synthetic tasks whose best achievable results are known."""

import random

SMALL_LM_OPTIONS = {"dim": 32, "layers": 1, "vocab_size": 300}
SMALL_SEQ2SEQ_OPTIONS = {
    "dim": 32,
    "layers": 1,
    "learning_rate": 0.01,
    "dropout": 0,
    "batch_size": 32,
}
_NUMBERS = {"eins": "one", "zwei": "two", "drei": "three", "vier": "four", "fünf": "five"}
_TAGS = {"cat": "N", "dog": "N", "café": "N", "runs": "V", "sits": "V", "the": "D"}


def make_copy_texts(count, seed):
    """The fourth word repeats the first, which gives 8 x 2 x 2 sentences of five predictions."""
    choice = random.Random(seed).choice
    first_words = map(choice, ["abcdefgh"] * count)
    return [f"{word} {choice('xy')} {choice('xy')} {word}" for word in first_words]


def make_reversal_pairs(count, seed):
    """Each target translates the source's numbers in reverse order."""
    rng = random.Random(seed)
    sources = (rng.sample(list(_NUMBERS), rng.randint(1, 4)) for _ in range(count))
    return [
        (" ".join(words) + " .", " ".join(map(_NUMBERS.get, words[::-1])) + " .")
        for words in sources
    ]


def _make_sentences(count, seed):
    rng = random.Random(seed)
    return [rng.choices(list(_TAGS), k=rng.randint(1, 5)) for _ in range(count)]


def make_labeled_texts(count, seed):
    """The label says whether the text contains "dog"."""
    texts = list(map(" ".join, _make_sentences(count, seed)))
    return texts, ["canine" if "dog" in text else "other" for text in texts]


def make_tagged_sentences(count, seed):
    """Each word has one tag."""
    return [[(word, _TAGS[word]) for word in words] for words in _make_sentences(count, seed)]
