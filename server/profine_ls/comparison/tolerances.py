"""Defines how far the numbers may move without a control, and how large a control is."""

from dataclasses import dataclass

from profine_ls.records.base import EditClass

LOSS_ATOL = 1e-4
LOSS_RTOL = {
    EditClass.EXACT: 0.01,
    EditClass.REORDERED: 0.01,
    EditClass.REDUCED_PRECISION: 0.05,
    # Such an edit promises only similar losses; a quantized optimizer needs this much.
    EditClass.CHANGES_TRAINING: 0.1,
}

# A candidate may stray this many times as far from the baseline as a control does.
CONTROL_FACTOR = 4


@dataclass(frozen=True)
class Tolerance:
    """Holds the relative errors that are allowed."""

    first_gradients: float
    later_gradients: float
    # Adam turns rounding noise in a vanishing gradient into a full-sized update.
    updates: float
    # A tensor smaller than this part of a typical one is judged as if it were that large.
    floor: float
    # A bias's gradient is a sum whose terms may cancel, which leaves mostly their rounding.
    judges_vectors_alone: bool = True


# This applies in float64, and leaves room for a constant that is written to four or five digits.
MATHS = Tolerance(5e-5, 5e-5, updates=5e-5, floor=0.02)
# Runs that agree this well as written leave nothing for float64 to find.
CLOSE = Tolerance(1e-5, 1e-5, updates=1e-4, floor=0.02)


@dataclass(frozen=True)
class Precision:
    name: str
    tolerance: Tolerance
    # The controls' weights move this far. Whether a ReLU flips is a matter of luck, so a
    # second, larger control is asked before an edit is rejected.
    perturbations: tuple[float, float]


_REDUCED = Tolerance(3e-2, 1e-1, updates=3e-1, floor=0.3, judges_vectors_alone=False)

# A sum of many products is a few last bits off, so the controls of float32 are too.
FLOAT32 = Precision("float32", Tolerance(2e-3, 2e-2, updates=5e-2, floor=0.02), (2**-21, 2**-17))
BFLOAT16 = Precision("bfloat16", _REDUCED, (2**-8, 2**-7))
# The coarsest precision comes first.
REDUCED_PRECISIONS = (
    BFLOAT16,
    Precision("float16", _REDUCED, (2**-11, 2**-9)),
    Precision("TF32", _REDUCED, (2**-11, 2**-9)),
)
