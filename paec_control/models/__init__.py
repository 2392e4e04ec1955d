"""Running a frozen translation model.

A `Host` teacher-forces known translations to make keys, and decodes new text, calling a `Step` at
each position. This package has the hosts for Hugging Face models, encoder-decoder and `chat`;
`fairseq_plugins` has the third.
"""
