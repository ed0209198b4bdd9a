"""A synthetic bitext for the translation tests."""

import random

_TRANSLATIONS = {"a": ["u"], "b": ["v", "v w"], "c": ["x", "y"], "d": ["z"], "e": ["w", ""]}


def generate_pairs(count, seed=0):
    """Words have several translations, and "d" is swapped with the word before it."""
    generator = random.Random(seed)
    pairs = []
    for _ in range(count):
        source = generator.sample(sorted(_TRANSLATIONS), generator.randint(2, 5))
        target = [generator.choice(_TRANSLATIONS[word]) for word in source]
        if "d" in source[1:]:
            target.insert(source.index("d") - 1, target.pop(source.index("d")))
        pairs.append((" ".join(source), " ".join(" ".join(target).split())))
    return pairs


PAIRS = generate_pairs(150)
