"""The 11 numbers of the paper's state: four errors, three pressures and four context signals.

Semantic drift and entity coverage need models of their own, so decoding uses an estimate of them.
"""
