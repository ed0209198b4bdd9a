"""The lattice algorithms, compared with the enumeration of all paths."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastnlp import Lattice, Ragged
from tests.reference import tag as reference


@st.composite
def generate_score_tables(draw):
    """Draws label, transition, start and end scores, some of which are minus infinity."""
    label_count = draw(st.integers(1, 4))
    step_count = draw(st.integers(0, 5))
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    scale = draw(st.sampled_from([0.1, 3, 20, 200]))
    forbidden_fraction = draw(st.sampled_from([0, 0.2, 0.6]))
    shapes = [(step_count, label_count), (label_count, label_count), label_count, label_count]
    tables = [rng.normal(0, scale, shape).astype("f4").astype(float) for shape in shapes]
    return [
        np.where(rng.random(table.shape) < forbidden_fraction, -np.inf, table) for table in tables
    ]


def assert_lattice_has_paths(lattice, expected_paths, step_count, label_count):
    log_partition, marginals, _ = reference.compute_posterior(
        expected_paths, step_count, label_count
    )
    assert lattice.log_partition() == pytest.approx(log_partition, abs=5e-4)
    assert lattice.marginals() == pytest.approx(marginals, abs=1e-4)
    actual_paths = lattice.k_best(30)
    assert [score for _, score in actual_paths] == pytest.approx(
        [score for _, score in expected_paths[:30]], abs=5e-4
    )
    assert len({tuple(path) for path, _ in actual_paths}) == len(actual_paths)
    if expected_paths:
        for path, score in [*actual_paths, lattice.viterbi()]:
            assert dict(expected_paths)[tuple(path)] == pytest.approx(score, abs=5e-4)
        assert lattice.viterbi().score == pytest.approx(expected_paths[0][1], abs=5e-4)
        decoded_marginals = marginals[range(step_count), lattice.posterior_decode()]
        assert decoded_marginals == pytest.approx(marginals.max(axis=1), abs=1e-4)
    else:
        assert lattice.viterbi().score == -np.inf
        assert [*lattice.viterbi().labels, *lattice.posterior_decode()] == [-1] * 2 * step_count


@settings(max_examples=400)
@given(generate_score_tables(), st.data())
def test_all_algorithms_match_enumeration(tables, data):
    scores, transitions, start, end = tables
    lattice = Lattice(scores, transitions, start=start, end=end)
    paths = reference.enumerate_paths(*tables)
    assert_lattice_has_paths(lattice, paths, *scores.shape)
    fixed = [data.draw(st.sampled_from([-1, -1, 0, len(start) - 1])) for _ in scores]
    allowed_paths = [
        (path, score)
        for path, score in paths
        if all(required in (-1, label) for required, label in zip(fixed, path, strict=True))
    ]
    assert_lattice_has_paths(lattice.fixed(fixed), allowed_paths, *scores.shape)


@pytest.mark.parametrize("label_count", [15, 16, 17, 33, 48, 49, 64, 80, 96, 200])
def test_every_tile_width_matches_the_forward_algorithm(label_count):
    rng = np.random.default_rng(label_count)
    scores = rng.normal(0, 2, (30, label_count))
    transitions = rng.normal(0, 2, (label_count, label_count))
    lattice = Lattice(scores, transitions)
    log_partition = reference.run_forward(scores, transitions, np.logaddexp)
    assert lattice.log_partition() == pytest.approx(log_partition)
    assert lattice.viterbi().score == pytest.approx(
        reference.run_forward(scores, transitions, np.maximum)
    )
    constrained = lattice.fixed([-1] * 7 + [label_count - 1] + [-1] * 22).log_partition()
    assert lattice.marginals()[7, -1] == pytest.approx(
        np.exp(constrained - log_partition), rel=1e-3
    )


def test_dominant_path_survives_underflow_in_both_directions():
    scores = np.array([[0, -120], *[[-30, 0]] * 10, [0, -120]], float)
    lattice = Lattice(scores, [[0, -np.inf], [-np.inf, 0]])
    assert lattice.log_partition() == pytest.approx(-240)
    assert lattice.marginals()[:, 1] == pytest.approx(1)


@pytest.mark.parametrize("return_probability", [0.2, 0])
def test_results_stay_accurate_over_a_million_steps(return_probability):
    """Both labels have the same scores, so the marginals are the stationary distribution."""
    with np.errstate(divide="ignore"):
        transitions = np.log([[0.9, 0.1], [return_probability, 1 - return_probability]])
        start = np.log([1, 0])
    lattice = Lattice(np.full((10**6, 2), -7.0), transitions, start=start)
    assert lattice.log_partition() == pytest.approx(-7e6, abs=0.2)
    stationary = return_probability / (return_probability + 0.1)
    assert lattice.marginals()[500_000, 0] == pytest.approx(stationary, abs=1e-5)
    assert lattice.viterbi().labels.sum() == (0 if return_probability else 10**6 - 1)


def test_every_batch_form_matches_single_sequences():
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 30, 1500)
    transitions = rng.normal(size=(5, 5))
    padded = rng.normal(size=(1500, 30, 5)).astype("f4")
    lengths[:2] = 3
    padded[0, 1] = -np.inf
    sequences = [scores[:length] for scores, length in zip(padded, lengths, strict=True)]
    singles = [Lattice(scores, transitions) for scores in sequences]
    for batch in (
        Lattice(sequences, transitions, threads=3),
        Lattice(padded, transitions, lengths=lengths),
        Lattice(np.concatenate(sequences), transitions, lengths=lengths, threads=1),
        Lattice(Ragged.from_lengths(np.concatenate(sequences), lengths), transitions),
    ):
        assert batch.viterbi().labels.tolist() == [
            single.viterbi().labels.tolist() for single in singles
        ]
        assert batch.log_partition().tolist() == [single.log_partition() for single in singles]
        assert batch.marginals().tolist() == [single.marginals().tolist() for single in singles]
    assert list(map(len, batch.k_best(2)[:2])) == [0, 2]
    best = batch.viterbi()
    assert batch.fixed(best.labels).log_partition() == pytest.approx(best.score, abs=1e-4)


def test_conflicting_constraints_forbid_every_path():
    lattice = Lattice(np.zeros((3, 2)), np.eye(2))
    assert lattice.fixed([0, -1, -1]).fixed([1, -1, -1]).log_partition() == -np.inf


def test_invalid_input_is_rejected():
    for arguments, options, message in [
        (([[0, np.nan]], np.eye(2)), {}, "scores must be finite"),
        (([[0, 0]], [[0, np.inf], [0, 0]]), {}, "transitions must be finite"),
        (([[0, 0]], np.eye(3)), {}, r"shape \(2, 2\)"),
        (([0, 0], np.eye(2)), {}, "dimensions"),
        (([[0, 0]], np.eye(2)), {"lengths": [2]}, "sums to the 1 steps"),
        ((np.zeros((1, 0)), np.eye(0)), {}, "1 to 4096 labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            Lattice(*arguments, **options)
    for labels, message in [([2], "from -1 to 1"), ([0, 0], "1 steps but 2")]:
        with pytest.raises(ValueError, match=message):
            Lattice([[0, 0]], np.eye(2)).fixed(labels)
