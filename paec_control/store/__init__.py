"""The store: segments, their keys and the indexes over those.

The segments, in SQLite, are the truth. Keys follow from them and the model, and indexes are caches
of the keys. It trains and loads no controller. docs/paec-store.md describes its files.
"""
