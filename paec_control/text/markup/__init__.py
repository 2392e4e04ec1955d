"""Tags and placeholders, which must come through a translation byte for byte.

`marks` finds them, `masking` hides them from the model, `unmasking` puts them back, and
`projection` places paired tags around the translated words.
"""
