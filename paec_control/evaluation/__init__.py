"""Comparing controllers on a test set: scores, their significance, and the report.

Every controller translates through the same pipeline as a user's text.
"""
