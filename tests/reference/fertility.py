"""Equations 32, 45 to 46 and 47 to 48 of Brown et al. (1993), computed word by word."""

import math


def compute_probability(model, tables, get_translation, source, target, links):
    """Returns p(target, links | source). `links` has each word's source position, or None."""

    def get_word_id(word):
        return tables.words.index(word)

    def get_weight(row, offset):
        return float(row[max(-tables.reach, min(offset, tables.reach)) + tables.reach])

    length = len(target)
    inserted_count = links.count(None)
    if 2 * inserted_count > length:
        return 0.0
    product = math.comb(length - inserted_count, inserted_count) * tables.insertion**inserted_count
    product *= (1 - tables.insertion) ** (length - 2 * inserted_count)
    for word, link in zip(target, links, strict=True):
        product *= (
            float(tables.null[get_word_id(word)]) if link is None else get_translation(link, word)
        )
    vacant = list(range(1, length + 1))
    center = 0
    previous_class = -1
    for i, word in enumerate(source):
        positions = [j for j, link in enumerate(links, 1) if link == i]
        product *= float(tables.fertility[get_word_id(word), len(positions)])
        for k, j in enumerate(positions):
            word_class = tables.generated_classes[get_word_id(target[j - 1])]
            anchor = positions[k - 1] if k else center
            if model == "ibm3":
                product *= (k + 1) * float(tables.first[length - 1, i, j - 1])
            elif model == "ibm4":
                product *= get_weight(
                    tables.later[word_class] if k else tables.first[previous_class, word_class],
                    j - anchor,
                )
            else:
                row = (tables.later if k else tables.first)[word_class]
                origin = sum(vacancy <= anchor for vacancy in vacant)
                available = vacant[: len(vacant) - (len(positions) - 1 - k)]
                weights = {
                    vacancy: get_weight(row, rank - origin)
                    for rank, vacancy in enumerate(available, 1)
                    if not k or vacancy > anchor
                }
                product *= weights[j] / sum(weights.values())
                vacant.remove(j)
        if positions:
            center = math.ceil(sum(positions) / len(positions))
            previous_class = tables.given_classes[get_word_id(word)]
    return product


def list_neighbors(links, source_length):
    """Returns `links`, and every alignment that differs from it by one move or one swap."""
    neighbors = {tuple(links)}
    for j in range(len(links)):
        neighbors |= {(*links[:j], link, *links[j + 1 :]) for link in [None, *range(source_length)]}
        for k in range(j):
            neighbors.add(
                tuple(links[{j: k, k: j}.get(index, index)] for index in range(len(links)))
            )
    return [list(neighbor) for neighbor in neighbors]
