"""The objective of Brown clustering, computed directly from the text."""

import collections
import itertools
import math


def compute_mutual_information(tokens, word_to_cluster):
    """Sums over the bigrams whose words both have clusters, relative to the entire text."""
    sizes = collections.Counter(word_to_cluster[word] for word in tokens if word in word_to_cluster)
    bigrams = collections.Counter(
        (word_to_cluster[left], word_to_cluster[right])
        for left, right in itertools.pairwise(tokens)
        if left in word_to_cluster and right in word_to_cluster
    )
    terms = (
        count * math.log(count * len(tokens) / (sizes[left] * sizes[right]))
        for (left, right), count in bigrams.items()
    )
    return sum(terms) / len(tokens)


def merge_clusters(word_to_cluster, target, source):
    """Returns the assignment in which the words of the cluster `source` belong to `target`."""
    return {
        word: target if cluster == source else cluster for word, cluster in word_to_cluster.items()
    }
