"""Resource files: one language's messages under keys, with a file for each language.

Each format's adapter cuts a file into a `tree` of strings that join to the same text, and says how
a message is unescaped and escaped. Plurals, merging and pairing work on that tree alone.
"""
