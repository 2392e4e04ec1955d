"""Controllers: whether to search, and how far to trust each neighbour.

Each implements `decoding.controller.Controller`. `registry` finds one by its name, and `training`
fits it on a store's own segments and saves it there.
"""
