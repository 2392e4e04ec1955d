"""The host for decoder-only models that are tuned to follow instructions.

A translation is the last turn of a conversation, in the model's own chat template. The turns before
it are examples from the memory. transformers runs the layers, whatever the family; only attention
and its caches are ours, so that prompts share their fixed part, and beams their prompt.
"""
