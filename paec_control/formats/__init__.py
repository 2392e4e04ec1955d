"""Readers and writers of translation files."""
