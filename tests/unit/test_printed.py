from types import SimpleNamespace

import pytest

from profine_ls.comparison.training.evaluation import printed_differences


def differences(*lines):
    calls = [SimpleNamespace(step=3, parameters=10, rows=8)]
    sides = (SimpleNamespace(calls=calls, epochs=[], printed=[(3, line)]) for line in lines)
    return list(printed_differences(*sides).values())


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("[\x1b[36m2026-12-29 17:09:32,455\x1b[0m]", "[\x1b[36m2026-12-30 00:10:51,749\x1b[0m]"),
        ("12/29/2026 17:09:32 - INFO", "12/30/2026 00:10:51 - INFO"),
        ("open: /tmp/run-a4/4/last.pt", "open: /tmp/run-a4/17/last.pt"),
        ("runs/2026-12-29_17-09-31/last.pt", "runs/2026-12-29_17-10-50/last.pt"),
    ],
)
def test_dates_and_paths_are_no_results_but_a_number_beside_them_is(before, after):
    assert not differences(f"{before} val/loss 0.52 (41/50)", f"{after} val/loss 0.52 (41/50)")
    (found,) = differences(f"{before} val/loss 0.52", f"{after} val/loss 0.61")
    assert found.data["after"].endswith("val/loss 0.61")
    assert "\x1b" not in found.data["after"]
    assert differences(f"{before} 41/50", f"{after} 41/60")
