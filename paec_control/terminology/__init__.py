"""Finding terms: in a correction, by comparing it with PAEC's own draft, and in the whole memory.

The store keeps what is found (`store/learned_terms.py`, `store/termbase.py`), and the pipeline
enforces it as it does any glossary.
"""
