"""Tensors in, tensors out. Every fast path lives here, beside its plain twin."""
