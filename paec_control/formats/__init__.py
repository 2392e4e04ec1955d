"""Readers and writers of users' files.

A memory's reader yields `Segment`s. A document yields `Unit`s to translate and takes their
translations back, leaving the rest of the file as it was. Nothing here knows a model or a store.
"""
