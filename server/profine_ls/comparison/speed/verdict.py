"""From timing and equivalence to one word."""

from profine_ls.records.changes import Equivalence, Speedup, Verdict

NOTICEABLE = 0.03


def timing_verdict(speedup: Speedup) -> Verdict:
    if speedup.low > 1 and speedup.estimate >= 1 + NOTICEABLE:
        return "faster"
    if speedup.high < 1 and speedup.estimate <= 1 - NOTICEABLE:
        return "slower"
    if speedup.low >= 1 - NOTICEABLE and speedup.high <= 1 + NOTICEABLE:
        return "no_change"
    return "inconclusive"


def verdict(speedup: Speedup, equivalence: Equivalence) -> Verdict:
    if equivalence.status == "different":
        return "incorrect"
    return timing_verdict(speedup) if equivalence.status == "same" else "inconclusive"
