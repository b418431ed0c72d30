"""The accelerator: all numba code and hand-written gradients."""
