"""Out-of-vocabulary handling: characters that a model reads and writes as `<unk>`.

`splitter` keeps their text in the pieces, and `restoration` puts them back into the output, from
the source or from the memory's spellings.
"""
