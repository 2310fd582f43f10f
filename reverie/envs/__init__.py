"""Simulators: making them, translating their values, playing episodes, and built-in tasks."""
