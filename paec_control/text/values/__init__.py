"""Numbers, dates, times, versions and their units, read and written by locale.

`parser` finds a text's values and what each can mean. `comparison` pairs a source's values with a
translation's by meaning, so `2.5` equals the German `2,5`, and differs from `2-5` and `25`.
`formatting` writes a value as the target language does, and `repair` uses that to correct a
translation in place, or to hide values from a model behind ones that are easy to copy.
"""

from paec_control.text.values.comparison import check_values

__all__ = ["check_values"]
