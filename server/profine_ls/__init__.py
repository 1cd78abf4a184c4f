"""Profine: line costs, rewrites and proof for PyTorch training scripts."""
