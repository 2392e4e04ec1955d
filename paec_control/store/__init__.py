"""The store: segments, keys and indexes. docs/store.md describes its files."""
