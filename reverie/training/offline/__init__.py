"""Learning from the logs and in imagination, and choosing among the candidates."""

from reverie.runtime.moved import former_names

__getattr__ = former_names(__name__)
