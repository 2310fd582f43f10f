"""Sizes well above real use. Past one, the file is more likely misread than large."""

FEATURES = 10_000
ACTIONS = 10_000
FEW_NUMBERS = 12
"""A part of an action with so few whole numbers is a choice among them."""
LEVELS = 100_000
"""Distinct values of one category, before the rare ones are pooled."""
DEPTH = 64
"""Lists and maps inside one another."""
LONE_KEYS = 3000
"""Of JSON, in one block. Each would be a column of its own."""
LINE_BYTES = 64 * 2**20
"""Also of a JSON record that spans lines."""
BLANK_BYTES = 4 * 2**20
"""A stretch of text that is all but blank."""
