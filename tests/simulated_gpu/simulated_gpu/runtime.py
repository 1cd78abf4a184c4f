"""The part of `torch._C` that only a CUDA build has. `torch.cuda` then runs on it unchanged."""

import os
import sys
import uuid
from types import SimpleNamespace

import simulated_gpu_native as native

from simulated_gpu import visible_devices

_CYCLES_A_SECOND = 2e9
_CUDA = 1  # It is torch's number for this type of device.


def install(core):
    devices = visible_devices()
    vars(core).update(
        _has_cuda=True,
        _cudart=SimpleNamespace(cudaMemGetInfo=core._accelerator_getMemoryInfo),
        _CudaDeviceProperties=SimpleNamespace,
        _CudaStreamBase=_stream_class(core),
        _CudaEventBase=_event_class(core),
        _CUDAGraph=Graph,
        _graph_pool_handle=lambda: (0, native.new_pool()),
        _host_emptyCache=lambda: None,
        _cuda_init=lambda: _initialize(devices),
        _cuda_isInBadFork=native.is_bad_fork,
        _cuda_hasPrimaryContext=lambda device: sys.modules["torch.cuda"].is_initialized(),
        _cuda_getArchFlags=lambda: "sm_90",
        _cuda_getDeviceCount=lambda: devices,
        _cuda_getDevice=native.current_device,
        _cuda_setDevice=lambda device: native.exchange_device(device),
        _cuda_exchangeDevice=native.exchange_device,
        _cuda_maybeExchangeDevice=lambda device: native.exchange_device(device),
        _cuda_getCurrentRawStream=native.current_stream,
        _cuda_getCurrentStream=lambda device: (native.current_stream(device), device, _CUDA),
        _cuda_getDefaultStream=lambda device: (0, device, _CUDA),
        _cuda_setStream=lambda stream_id, device_index, device_type: native.set_stream(
            device_index, stream_id
        ),
        _cuda_isCurrentStreamCapturing=native.is_capturing,
        _cuda_synchronize=native.synchronize,
        _cuda_sleep=lambda cycles: native.keep_busy(cycles / _CYCLES_A_SECOND),
        _cuda_emptyCache=core._accelerator_emptyCache,
        _cuda_memoryStats=core._accelerator_getDeviceStats,
        _cuda_resetPeakMemoryStats=core._accelerator_resetPeakStats,
        _cuda_resetAccumulatedMemoryStats=core._accelerator_resetAccumulatedStats,
        _cuda_clearCublasWorkspaces=lambda: None,
        # Inductor imports these for its graphs, which compiler.py replaces.
        _cuda_CUDAAllocator_AllocatorState=object,
        _set_cached_tensors_enabled=lambda enabled: None,
    )


def _initialize(devices):
    """As with a real driver, variables count until the first use of the device."""
    if not devices:
        raise RuntimeError("No CUDA GPUs are available")
    capacity = int(os.environ.get("SIMULATED_GPU_MB", "4000")) << 20
    native.initialize(
        capacity,
        float(os.environ.get("SIMULATED_GPU_SLOWDOWN", "1")),
        os.environ.get("CUDA_LAUNCH_BLOCKING") == "1",
        os.environ.get("SIMULATED_GPU_SHARED", ""),
    )
    if os.environ.get("SIMULATED_GPU_CUPTI") != "0":
        native.trace_kernels()
    cuda = sys.modules["torch.cuda"]
    cuda.default_generators = tuple(map(native.default_generator, range(devices)))
    cuda._get_device_properties = lambda device: SimpleNamespace(
        name="Simulated GPU",
        major=9,
        minor=0,
        total_memory=capacity,
        multi_processor_count=132,
        uuid=uuid.UUID(int=device),
    )


def _stream_class(core):
    class Stream(core.Stream):
        def __new__(cls, priority=0, **known):
            if "stream_id" in known:
                return super().__new__(cls, **known)
            return super().__new__(cls, f"cuda:{native.current_device()}", priority=priority)

        @property
        def cuda_stream(self):
            return self.stream_id

    return Stream


def _event_class(core):
    class Event:
        """Torch's generic event does the work. It refuses to be compared with a subclass."""

        def __new__(cls, enable_timing=False, **_):
            event = super().__new__(cls)
            event._generic = core.Event("cuda", enable_timing=enable_timing)
            return event

        @property
        def cuda_event(self):
            return self._generic.event_id

        def record(self, stream):
            self._generic.record(stream)

        def wait(self, stream):
            self._generic.wait(stream)

        def query(self):
            return self._generic.query()

        def synchronize(self):
            self._generic.synchronize()

        def elapsed_time(self, end):
            return self._generic.elapsed_time(end._generic)

    return Event


class Graph:
    def __new__(cls, keep_graph=False):
        graph = super().__new__(cls)
        graph._native = native.Graph()
        return graph

    def capture_begin(self, pool=None, capture_error_mode="global"):
        self._native.begin(native.new_pool() if pool is None else pool[1])

    def capture_end(self):
        self._native.end()

    def replay(self):
        self._native.replay()

    def reset(self):
        self._native.reset()

    def pool(self):
        return 0, self._native.pool()
