"""Sizes well above real use. Past one, the file is more likely misread than large."""

FEATURES = 10_000
ACTIONS = 10_000
LEVELS = 100_000
"""Distinct values of one category, before the rare ones are pooled."""
LINE_BYTES = 64 * 2**20
