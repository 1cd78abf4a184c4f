# GPUs, by a regular expression over the name that they report. The first that matches wins.
# `tflops` are nominal dense peak rates. `dollars_per_hour` are Modal's prices of October 2026,
# taken second-hand; the setting of the same name overrides them.
b200: {pattern: B200, tflops: {fp32: 75, tf32: 1100, half: 2250}, dollars_per_hour: 6.25}
h200: {pattern: "H200$", tflops: {fp32: 67, tf32: 495, half: 989}, dollars_per_hour: 4.54}
h100_pcie: {pattern: H100 PCIe, tflops: {fp32: 51, tf32: 378, half: 756}}
h100: {pattern: "H100 (80GB HBM3|SXM)", tflops: {fp32: 67, tf32: 495, half: 989}, dollars_per_hour: 3.95}
a100_80gb: {pattern: "A100.*80GB", tflops: {fp32: 19.5, tf32: 156, half: 312}, dollars_per_hour: 2.50}
a100: {pattern: "A100\\b", tflops: {fp32: 19.5, tf32: 156, half: 312}, dollars_per_hour: 2.10}
l40s: {pattern: L40S, tflops: {fp32: 91.6, tf32: 183, half: 362}, dollars_per_hour: 1.95}
a10: {pattern: "A10$", tflops: {fp32: 31.2, tf32: 62.5, half: 125}, dollars_per_hour: 1.10}
l4: {pattern: "\\bL4$", tflops: {fp32: 30.3, tf32: 60, half: 121}, dollars_per_hour: 0.80}
t4: {pattern: "\\bT4$", tflops: {fp32: 8.1, half: 65}, dollars_per_hour: 0.59}
