"""The text layer: exact matches, sentence splitting, and characters a vocabulary lacks."""
