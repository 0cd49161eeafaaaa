"""Reads the usage that gateways and vendors export. `formats.toml` describes every format.

A file is read as batches of rows (`files`), whose columns (`batch`) are parsed whole (`cells`)
and kept as arrays (`table`), so that a million rows take seconds and fit in memory.

KV cache effect: none. Exports are only read.
"""
