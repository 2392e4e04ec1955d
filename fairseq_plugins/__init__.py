"""Everything that touches fairseq. Internal.

Python imports this package at start-up (see `compat`), so this file imports nothing.
"""

__all__: list[str] = []
