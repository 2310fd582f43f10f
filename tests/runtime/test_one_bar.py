import logging
import sys

from reverie.runtime.progress import one_bar, progress


def test_a_notebook_gets_one_bar_that_the_work_within_fills(monkeypatch, capsys, caplog):
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    caplog.set_level(logging.NOTSET, "reverie")
    with one_bar() as phases:
        phases.begin("Learning", 0.5, pieces=2)
        with progress("an epoch", 10) as advance:
            advance(10)
        phases.begin("Choosing", 0.5)
    shown = capsys.readouterr().err
    assert "Choosing:  50%" in shown and "\n" not in shown and "an epoch" not in shown
