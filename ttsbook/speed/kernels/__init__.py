"""The CPU kernels, in Numba. Only the compiler's process imports any of them but `instructions`."""
