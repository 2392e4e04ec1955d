"""Running a frozen translation model.

A `Host` teacher-forces known translations to make keys, and decodes new text, calling a `Step` at
each position. This package has the host for Hugging Face models; `fairseq_plugins` has the other.
"""
