"""Translates a PyTorch computation of fixed shapes to C++ that needs no library.

A `Recorder` watches one run of the computation. What does not depend on its inputs becomes a
constant, a view becomes strides, and every other operation becomes a small loop (`operations`,
`kernels`). `program` drops the loops whose results nothing reads, and lays the rest out in one
block of memory. `toolchain` runs the C++ compiler, and caches the library.

A control step is a thousand operations on a few dozen numbers each, so its time is all overhead:
a call into PyTorch costs microseconds, and one of these loops nanoseconds.
"""

__all__: list[str] = []
