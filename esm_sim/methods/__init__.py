"""The methods that `esm evaluate` compares: ESM, its variants and the baselines.

`registry` lists them all, and imports nothing heavy. `source` builds a method's controller from a
checkpoint's files. The other modules are the baselines themselves.
"""

__all__: list[str] = []
