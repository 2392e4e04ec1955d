"""The operators of a decoding step on the CPU, compiled by Numba for the processor at hand.

Each computes a row from that row alone, in a fixed order. So its result does not depend on the
other rows of a batch, or on the number of threads. Numba is slow to import: import these late.
"""
