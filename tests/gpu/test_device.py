"""How CUDA behaves. On a real card, these show whether the simulated one is true to it."""

import json

import pytest
import torch

pytestmark = pytest.mark.gpu

LONG = 600_000_000  # These cycles take about 0.3 s.


@pytest.fixture(autouse=True)
def idle_device():
    torch.ones(1, device="cuda").item()  # A real card loads its kernels at their first use.
    yield
    torch.cuda.synchronize()


def is_busy():
    return not torch.cuda.current_stream().query()


@pytest.mark.parametrize(
    ("call", "waits"),
    [
        (lambda x: x + 1, False),
        (lambda x: torch.ones(4).pin_memory().cuda(non_blocking=True), False),
        (lambda x: torch.ones(4).cuda(), True),
        (lambda x: x.sum().item(), True),
        (lambda x: x[x > 0], True),
        (lambda x: x.cpu(), True),
    ],
)
def test_the_host_runs_ahead_until_it_needs_a_value(call, waits):
    x = torch.ones(4, device="cuda")
    call(x)
    torch.cuda._sleep(LONG)
    call(x)
    assert is_busy() != waits


def test_a_stream_has_its_own_queue_until_another_waits_for_it():
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        torch.cuda._sleep(LONG)
    assert not is_busy()
    torch.cuda.current_stream().wait_stream(side)
    torch.cuda._sleep(1)
    assert is_busy()


def test_a_graph_runs_only_when_it_is_replayed_and_draws_as_eager_code_does():
    total, graph = torch.zeros(8, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total += torch.rand(8, device="cuda")
    assert not total.any()
    torch.manual_seed(0)
    graph.replay()
    graph.replay()
    torch.manual_seed(0)
    assert total.equal(torch.rand(8, device="cuda") + torch.rand(8, device="cuda"))
    torch.manual_seed(0)
    assert not total.cpu().equal(torch.rand(8) + torch.rand(8))


def test_freed_memory_stays_reserved_and_a_graph_keeps_its_own():
    size, graph = 64 << 20, torch.cuda.CUDAGraph()
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    torch.empty(size, dtype=torch.uint8, device="cuda")
    assert torch.cuda.memory_reserved() - before >= size
    with torch.cuda.graph(graph):
        torch.zeros(size // 2, dtype=torch.uint8, device="cuda")
    torch.cuda.empty_cache()
    assert size // 2 <= torch.cuda.memory_reserved() - before < size
    del graph
    torch.cuda.empty_cache()
    with pytest.raises(torch.cuda.OutOfMemoryError):
        torch.empty(torch.cuda.mem_get_info()[1] + size, dtype=torch.uint8, device="cuda")


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_recurrent_layers_compute_what_they_do_on_a_cpu(kind):
    layer, x = kind(4, 5, num_layers=2).double(), torch.randn(3, 2, 4).double()
    expected = layer(x)[0]
    torch.testing.assert_close(layer.cuda()(x.cuda())[0].cpu(), expected)


def test_softmax_takes_float16_under_autocast_and_gives_float32():
    x = torch.randn(2, 4, device="cuda", dtype=torch.float16, requires_grad=True)
    with torch.autocast("cuda"):
        probabilities = x.softmax(-1)
    probabilities[0, 0].backward()
    assert (probabilities.dtype, x.grad.dtype) == (torch.float32, torch.float16)
    torch.testing.assert_close(probabilities, x.float().softmax(-1))


def test_a_trace_ties_each_kernel_to_its_launch(tmp_path):
    x = torch.ones(64, 64, device="cuda")
    with torch.profiler.profile() as profiler:
        (x @ x).sum().item()
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]

    def correlations(*categories):
        return {event["args"]["correlation"] for event in events if event.get("cat") in categories}

    assert set() < correlations("kernel") < correlations("cuda_runtime", "cuda_driver")
    assert any(event["name"].startswith("Memcpy DtoH") for event in events)
