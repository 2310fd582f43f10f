"""Reverie in three calls, with no DVC and no files. The stages run the same functions."""

from reverie.api.judging import evaluate, report
from reverie.api.reading import Logs, read_logs
from reverie.api.settings import AUTO
from reverie.api.training import fit
from reverie.nets.guest import import_scikit_learn

__all__ = ["AUTO", "Logs", "evaluate", "fit", "read_logs", "report"]

import_scikit_learn()
