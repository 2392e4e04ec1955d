"""The core of PAEC. Internal.

A frozen model translates, and at each token a controller may mix in the tokens that a translation
memory has in similar places. The packages are layers: docs/architecture.md lists them.
"""

__all__: list[str] = []
