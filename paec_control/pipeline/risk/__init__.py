"""Which translations to trust.

A segment's *risk* is the estimated chance that its translation is bad: that its sentence chrF
against a translator's would be low. A logistic regression gives it from `features` of the decoding
and of the memory. A `calibration` on reviewed text sets the risk below which a segment is `ok`.
"""
