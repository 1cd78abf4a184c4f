# GPUs that are not among the presets of hardware.yaml, by a regular expression over the name that
# they report. The first that matches wins. The keys mean the same as there.
h100_pcie: {pattern: H100 PCIe, tflops: {fp32: 51, tf32: 378, half: 756}}
a10: {pattern: "A10$", tflops: {fp32: 31.2, tf32: 62.5, half: 125}, dollars_per_hour: 1.10}
