"""The workings of `auto`: the evidence for each neighbour, the networks that read it, their fit."""
