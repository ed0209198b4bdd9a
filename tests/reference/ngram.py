"""Reference implementations of n-gram models, with dictionaries and direct formulas."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple


def count_ngrams(sentences, order):
    """Returns the count of each n-gram of up to `order` tokens, as tuples."""
    counts = Counter()
    for sentence in sentences:
        words = ("<s>", *sentence, "</s>")
        for length in range(1, order + 1):
            counts.update(words[start : start + length] for start in range(len(words) - length + 1))
    return counts


class ReferenceLM:
    """Computes p(word | history) recursively from the counts on every call."""

    def __init__(self, sentences, order, smoothing, prune=(0,), k=1.0, discount=None, alpha=0.4):
        self.order = order
        self.smoothing = smoothing
        self.k = k
        self.alpha = alpha
        raw_counts = count_ngrams(sentences, order)
        del raw_counts["<s>",]
        self.pruned = {
            ngram
            for ngram, count in raw_counts.items()
            if count <= prune[min(len(ngram), len(prune)) - 1]
            and ngram not in [("</s>",), ("<unk>",)]
        }
        kept_ngrams = raw_counts.keys() - self.pruned
        self.words = {"<unk>", *(ngram[0] for ngram in kept_ngrams if len(ngram) == 1)}
        continuation_counts = (
            Counter(ngram[1:] for ngram in raw_counts) if smoothing == "kneser-ney" else {}
        )
        #: For each context, the adjusted count of each word that follows it.
        self.successors = defaultdict(dict)
        for ngram, count in raw_counts.items():
            self.successors[ngram[:-1]][ngram[-1]] = continuation_counts.get(ngram, count)
        self.discounts = {
            length: self._compute_discounts(length, discount) for length in range(1, order + 1)
        }

    def _compute_discounts(self, length, fixed_discount):
        """Returns the discounts for counts of 0, 1, 2, and 3 or more."""
        # t[k] is the number of n-grams with count k, as in Chen and Goodman (1998).
        t = Counter(
            count
            for context, counts in self.successors.items()
            if len(context) == length - 1
            for count in counts.values()
        )
        if self.smoothing == "absolute":
            estimate = t[1] / (t[1] + 2 * t[2]) if t[1] and t[2] else 0.75
            return [0, *[fixed_discount or estimate] * 3]
        if self.smoothing != "kneser-ney":
            return [0] * 4
        if t[1] and t[2] and t[3]:
            y = t[1] / (t[1] + 2 * t[2])
            discounts = [k - (k + 1) * y * t[k + 1] / t[k] for k in (1, 2, 3)]
            if min(discounts) > 0:
                return [0, *discounts]
        return [0, 0.5, 1, 1.5]

    def compute_probability(self, history, word):
        context = tuple(history[max(0, len(history) - self.order + 1) :])
        if self.smoothing == "add-k":
            counts = self.successors.get(context, {})
            total = sum(counts.values()) + self.k * len(self.words)
            return (counts.get(word, 0) + self.k) / total
        if self.smoothing == "stupid-backoff":
            padding = ("<s>",) * (self.order - 1 - len(context))
            return self._compute_stupid_backoff(padding + context, word)
        return self._compute_interpolated(context, word)

    def _compute_stupid_backoff(self, context, word):
        padding_length = max(0, context.count("<s>") - 1)
        counts = self.successors.get(context[padding_length:], {})
        if word in counts or not context:
            return counts.get(word, 1) / sum(counts.values())
        return self.alpha * self._compute_stupid_backoff(context[1:], word)

    def _compute_interpolated(self, context, word):
        lower = self._compute_interpolated(context[1:], word) if context else 1 / len(self.words)
        counts = self.successors.get(context)
        if not counts:
            return lower
        discounts = self.discounts[len(context) + 1]
        discounted = {
            successor: count - discounts[min(count, 3)]
            for successor, count in counts.items()
            if (*context, successor) not in self.pruned
        }
        total = sum(counts.values())
        return (discounted.get(word, 0) + (total - sum(discounted.values())) * lower) / total

    def compute_token_probabilities(self, sentence):
        words = ["<s>", *(word if word in self.words else "<unk>" for word in sentence), "</s>"]
        return [
            self.compute_probability(words[:index], words[index]) for index in range(1, len(words))
        ]


class ArpaEntry(NamedTuple):
    log10_probability: float
    log10_backoff: float = 0.0


def parse_arpa(text):
    """Returns the `ArpaEntry` of each n-gram."""
    rows = (line.split("\t") for line in text.split("\n") if "\t" in line)
    return {
        tuple(words.split(" ")): ArpaEntry(float(probability), *map(float, backoff))
        for probability, words, *backoff in rows
    }


def format_arpa(table):
    """Returns the ARPA text of `table`, with the n-grams of each order in their given order."""
    orders = range(1, max(map(len, table)) + 1)
    sections = {order: [ngram for ngram in table if len(ngram) == order] for order in orders}
    lines = ["\\data\\", *(f"ngram {order}={len(ngrams)}" for order, ngrams in sections.items())]
    for order, ngrams in sections.items():
        lines += ["", f"\\{order}-grams:"]
        for ngram in ngrams:
            probability, backoff = table[ngram]
            lines.append(f"{probability}\t{' '.join(ngram)}" + (f"\t{backoff}" if backoff else ""))
    return "\n".join([*lines, "", "\\end\\", ""])


def compute_arpa_probability(table, ngram):
    """Returns the probability of the last word of `ngram`, by the definition of the ARPA format."""
    if ngram in table:
        return 10 ** table[ngram].log10_probability
    log10_backoff = table[ngram[:-1]].log10_backoff if ngram[:-1] in table else 0
    return 10**log10_backoff * compute_arpa_probability(table, ngram[1:])


def compute_removal_cost(table, ngram):
    """Returns the relative increase in perplexity without `ngram`, by a sum over all words."""
    context = ngram[:-1]
    words = [key[0] for key in table if len(key) == 1 and key != ("<s>",)]
    current = {word: compute_arpa_probability(table, (*context, word)) for word in words}
    lower = {word: compute_arpa_probability(table, (*context[1:], word)) for word in words}
    unlisted = [word for word in words if (*context, word) not in table or word == ngram[-1]]
    backoff = sum(current[word] for word in unlisted) / sum(lower[word] for word in unlisted)
    divergence = sum(
        current[word] * math.log(current[word] / (backoff * lower[word])) for word in unlisted
    )
    first_word = "</s>" if context[0] == "<s>" else context[0]
    context_probability = compute_arpa_probability(table, (first_word,)) * math.prod(
        compute_arpa_probability(table, context[:end]) for end in range(2, len(context) + 1)
    )
    return math.expm1(context_probability * divergence)
