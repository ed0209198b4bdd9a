"""The choices of an aligner's options, their defaults for each model, and their validation."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

from .._internal.validation import get_choices, validate_choice, validate_float, validate_int
from ..messages import Message, Parameter

if TYPE_CHECKING:
    from .._core._align import AlignerOptions

type AlignmentModel = Literal["ibm1", "ibm2", "fast_align", "hmm", "ibm3", "ibm4", "ibm5"]
#: A heuristic that combines the most probable links of the two directions.
type Symmetrization = Literal[
    "forward",
    "reverse",
    "intersection",
    "union",
    "grow-diag",
    "grow-diag-final",
    "grow-diag-final-and",
]
#: A heuristic, a threshold on the geometric mean of a link's two posteriors, or "auto".
type LinkSelection = Symmetrization | Literal["auto"] | float

SYMMETRIZATIONS = get_choices(Symmetrization)


class _ModelDefaults(NamedTuple):
    #: 0 if the model is not initialized from Model 1.
    initial_iterations: int
    smoothing: float
    null_probability: float
    #: The meaning of `symmetrize="auto"`.
    symmetrize: Symmetrization | float


MODEL_DEFAULTS = {
    "ibm1": _ModelDefaults(0, 0.005, 0.08, "grow-diag"),
    "ibm2": _ModelDefaults(5, 0.001, 0.08, "intersection"),
    "fast_align": _ModelDefaults(0, 0.01, 0.08, "intersection"),
    "hmm": _ModelDefaults(4, 0.001, 0.2, 0.4),
    **dict.fromkeys(("ibm3", "ibm4", "ibm5"), _ModelDefaults(4, 0.001, 0.2, 0.3)),
}


def validate_training_options(
    *,
    model: AlignmentModel,
    iterations: int,
    initial_iterations: int | None,
    smoothing: float | None,
    null_probability: float | None,
    tension: float,
    prune: float,
    classes: int | None,
    seed: int,
) -> AlignerOptions:
    """Validates the arguments of `Aligner.train`, and replaces None with the model's defaults."""
    defaults = MODEL_DEFAULTS[validate_choice("model", model, get_choices(AlignmentModel))]
    if initial_iterations is None:
        initial_iterations = defaults.initial_iterations
    elif defaults.initial_iterations:
        initial_iterations = validate_int("initial_iterations", initial_iterations, 1, 10_000)
    else:
        raise ValueError(
            Message(
                t"{Parameter('model', model)} is not initialized from another model, "
                t"so {Parameter('initial_iterations')} does not apply"
            )
        )
    if smoothing is None:
        smoothing = defaults.smoothing
    if null_probability is None:
        null_probability = defaults.null_probability
    options: AlignerOptions = {
        "model": model,
        "iterations": validate_int("iterations", iterations, 1, 10_000),
        "initial_iterations": initial_iterations,
        "smoothing": validate_float("smoothing", smoothing, allow_zero=True, max_value=1000),
        "null_probability": validate_float(
            "null_probability", null_probability, allow_zero=True, max_value=0.99
        ),
        "tension": validate_float("tension", tension, allow_zero=True, max_value=14),
        "prune": validate_float("prune", prune, allow_zero=True, max_value=1e9),
        "seed": validate_int("seed", seed, 0),
    }
    if model in ("ibm4", "ibm5"):
        options["classes"] = validate_int("classes", 50 if classes is None else classes, 1, 255)
    elif classes is not None:
        raise ValueError(
            Message(
                t"{Parameter('model', model)} has no classes; "
                t"{Parameter('classes')} applies to ibm4 and ibm5"
            )
        )
    return options
