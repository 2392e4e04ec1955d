"""Why a translation reads as it does.

A trace of the retrieval step becomes plain data, which has a view for a terminal and one for a
browser.
"""
