"""Alignment models by enumeration of every alignment, and symmetrization on sets."""

import itertools
import math
from collections import defaultdict


def train_ibm(pairs, model1_iterations, model2_iterations):
    """Runs unsmoothed EM. Returns t[source, target] and each iteration's mean log-likelihood."""
    target_words = {word for _, target in pairs for word in target}
    translation_table = defaultdict(lambda: 1 / len(target_words))
    position_table = {}
    history = []
    for iteration in range(model1_iterations + model2_iterations):
        translation_counts = defaultdict(float)
        position_counts = defaultdict(float)
        log_likelihood = 0
        for source_words, target in pairs:
            source = [None, *source_words]
            lengths = len(source), len(target)
            probabilities = {}
            for links in itertools.product(range(len(source)), repeat=len(target)):
                probabilities[links] = math.prod(
                    translation_table[source[link], word]
                    * position_table.get(((position, lengths), link), 1 / len(source))
                    for position, (link, word) in enumerate(zip(links, target, strict=True))
                )
            total = sum(probabilities.values())
            log_likelihood += math.log(total)
            for links, probability in probabilities.items():
                for position, link in enumerate(links):
                    translation_counts[source[link], target[position]] += probability / total
                    position_counts[(position, lengths), link] += probability / total
        history.append(log_likelihood / sum(len(target) for _, target in pairs))
        translation_table = _normalize_counts(translation_counts)
        if iteration >= model1_iterations:
            position_table = _normalize_counts(position_counts)
    return translation_table, history


def _normalize_counts(counts):
    totals = defaultdict(float)
    for (condition, _), count in counts.items():
        totals[condition] += count
    return {key: count / totals[key[0]] for key, count in counts.items()}


def symmetrize_links(forward, reverse, method):
    forward, reverse = set(forward), set(reverse)
    initial_links = {"forward": forward, "reverse": reverse, "union": forward | reverse}
    links = set(initial_links.get(method, forward & reverse))

    def count_unlinked_words(link):
        return sum(all(selected[side] != link[side] for selected in links) for side in (0, 1))

    previous_size = None
    while method.startswith("grow") and previous_size != len(links):
        previous_size = len(links)
        for i, j in sorted(forward | reverse):
            has_neighbor = any(max(abs(i - a), abs(j - b)) == 1 for a, b in links)
            if count_unlinked_words((i, j)) and has_neighbor:
                links.add((i, j))
    for link in [*sorted(forward), *sorted(reverse)] if "final" in method else []:
        if count_unlinked_words(link) >= (2 if method.endswith("and") else 1):
            links.add(link)
    return sorted(links)
