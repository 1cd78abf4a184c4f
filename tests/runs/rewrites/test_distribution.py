"""The test of two distributions, on draws whose source is known."""

import pytest


@pytest.mark.parametrize("wrong", range(3))
def test_the_call_whose_draws_differ_is_the_one_that_is_named(wrong):
    import torch

    from profine_ls.probe.shadowing import distribution
    from profine_ls.probe.shadowing.traits import thinned

    generator = torch.Generator().manual_seed(wrong)

    def draws(shift=0.0):
        return [{"x": thinned(row + shift)} for row in torch.randn(100, 16, generator=generator)]

    samples = [distribution.Sample(draws(), draws(n == wrong), draws(), ["x"]) for n in range(3)]
    found = distribution.tested(samples)
    assert (found.mismatch.subject, found.worst) == ("x", wrong)
