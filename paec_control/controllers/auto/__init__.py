"""`auto`, the default controller.

A gate network predicts whether a search would change the next token. A second network gives each
neighbour a share from its features: its distance, how like ours its source is, and how long it has
agreed with the output. Both are fitted on the memory itself, and run as Numba kernels.
"""
