"""One segment's way from its source to its translation.

It is looked up in the memory, cut into spans, masked and decoded. Then `loop` runs the checks on
each output, and tries the remedies for what they find.
"""
