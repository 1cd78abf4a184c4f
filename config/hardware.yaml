# Values of --hardware. Each `1x_` preset also exists as `2x_` to `8x_`, up to `max_count`.
#
# `gpu` is Modal's name; with "!" it is not replaced by a newer card. `pattern` matches the name
# that the card reports. `tflops` are nominal dense peak rates. `dollars_per_hour` is for one GPU, as
# of the month `priced`, taken second-hand; Modal's live rate `rate_key` replaces it where it can.
local:
  description: This machine, on whichever device the script chooses
  runner: local
1x_t4:
  <<: &modal { runner: modal, priced: "2026-10", dollars_per_core_hour: 0.1419, dollars_per_gib_hour: 0.024 }
  description: NVIDIA T4
  gpu: T4
  pattern: '\bT4$'
  memory_gb: 16
  compute_capability: 7.5
  tflops: { fp32: 8.1, half: 65 }
  dollars_per_hour: 0.59
  rate_key: gpu_hour_cost_t4
1x_l4:
  <<: *modal
  description: NVIDIA L4
  gpu: L4
  pattern: '\bL4$'
  memory_gb: 24
  compute_capability: 8.9
  tflops: { fp32: 30.3, tf32: 60, half: 121 }
  dollars_per_hour: 0.80
  rate_key: gpu_hour_cost_l4
1x_a10g:
  <<: *modal
  description: NVIDIA A10
  gpu: A10
  max_count: 4
  pattern: '\bA10G?$'
  memory_gb: 24
  compute_capability: 8.6
  tflops: { fp32: 31.2, tf32: 35, half: 70 }
  dollars_per_hour: 1.10
  rate_key: gpu_hour_cost_a10g
1x_l40s:
  <<: *modal
  description: NVIDIA L40S
  gpu: L40S
  pattern: L40S
  memory_gb: 48
  compute_capability: 8.9
  tflops: { fp32: 91.6, tf32: 183, half: 362 }
  dollars_per_hour: 1.95
  rate_key: gpu_hour_cost_l40s
1x_a100:
  <<: *modal
  description: NVIDIA A100
  gpu: A100-80GB
  pattern: A100.*80GB
  memory_gb: 80
  compute_capability: 8.0
  tflops: { fp32: 19.5, tf32: 156, half: 312 }
  dollars_per_hour: 2.50
  rate_key: gpu_hour_cost_a100_80gb
1x_a100_40gb:
  <<: *modal
  description: NVIDIA A100
  gpu: A100-40GB
  pattern: 'A100\b'
  memory_gb: 40
  compute_capability: 8.0
  tflops: { fp32: 19.5, tf32: 156, half: 312 }
  dollars_per_hour: 2.10
  rate_key: gpu_hour_cost_a100_40gb
1x_h100:
  <<: *modal
  description: NVIDIA H100
  gpu: H100!
  pattern: H100 (80GB HBM3|SXM)
  memory_gb: 80
  compute_capability: 9.0
  tflops: { fp32: 67, tf32: 495, half: 989 }
  dollars_per_hour: 3.95
  rate_key: gpu_hour_cost_h100
1x_h200:
  <<: *modal
  description: NVIDIA H200
  gpu: H200
  pattern: H200$
  memory_gb: 141
  compute_capability: 9.0
  tflops: { fp32: 67, tf32: 495, half: 989 }
  dollars_per_hour: 4.54
  rate_key: gpu_hour_cost_h200
1x_b200:
  <<: *modal
  description: NVIDIA B200
  gpu: B200
  min_torch: "2.8"
  pattern: B200
  memory_gb: 180
  compute_capability: 10.0
  tflops: { fp32: 75, tf32: 1100, half: 2250 }
  dollars_per_hour: 6.25
  rate_key: gpu_hour_cost_b200
