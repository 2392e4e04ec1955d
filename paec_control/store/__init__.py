"""The store: segments, keys and indexes. docs/paec-store.md describes its files."""
