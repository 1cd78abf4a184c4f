"""From traces and timings to line costs and bottlenecks."""
