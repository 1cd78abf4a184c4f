"""How far each class of edit may move the numbers."""

from dataclasses import dataclass, replace

from profine_ls.records.base import EditClass

LOSS_ATOL = 1e-4


@dataclass(frozen=True)
class Tolerance:
    """Relative errors. Later steps get more room, because differences compound."""

    first_gradients: float
    later_gradients: float
    # Adam turns rounding noise in a vanishing gradient into a full-sized update.
    updates: float
    # A tensor smaller than this part of a typical one is judged as if it were that large.
    floor: float
    loss_rtol: float


_REORDERED = Tolerance(2e-3, 2e-2, updates=5e-2, floor=0.02, loss_rtol=0.01)
_REDUCED = Tolerance(3e-2, 1e-1, updates=3e-1, floor=0.3, loss_rtol=0.05)

TOLERANCES = {
    EditClass.EXACT: Tolerance(1e-5, 1e-4, updates=1e-3, floor=0.02, loss_rtol=0.01),
    EditClass.REORDERED: _REORDERED,
    EditClass.REDUCED_PRECISION: _REDUCED,
    # Such an edit promises only similar losses; a quantized optimizer needs this much.
    EditClass.CHANGES_TRAINING: replace(_REDUCED, loss_rtol=0.1),
}
