"""Pure functions of strings: markup, values, unknown characters, terms and sentences.

Nothing here reads a file, a store or a model.
"""
