"""`paec serve`. Only `listening` may be imported without the serve extra."""
