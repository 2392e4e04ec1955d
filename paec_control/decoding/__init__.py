"""The retrieval step, which a host calls once for each output position.

It asks a `Controller` whether to search, searches the store, and mixes the neighbours' tokens into
the model's distribution. Under pressure from a budget, a safety valve stops the searches.
"""
