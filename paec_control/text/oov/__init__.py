"""Out-of-vocabulary handling: characters that a model reads and writes as `<unk>`.

`splitter` keeps their text in the pieces, and `restoration` puts them back into the output, from
the source, the memory's spellings or the target language's word list. `typography` restores what
the tokenizer's normalisation rewrites.
"""
