"""Finds, with no model, the conditions under which a measure is clearly worse.

`conditions` lists what is tried, `evidence` says how sure a gap is, `search` picks the findings, and `sentences` words
them. They import NumPy, so import them only when they are needed.
"""
