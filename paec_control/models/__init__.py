"""Hugging Face model families, and the host that decodes with them."""
