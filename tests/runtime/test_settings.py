import logging

import numpy as np
import pytest

from reverie import ReverieError
from reverie.dataset.params import CollectParams
from reverie.runtime.artifacts import Artifact
from reverie.runtime.params import read_params
from reverie.runtime.progress import progress
from reverie.runtime.settings import parse


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"transition": 5}, r"collect.transition is not a setting. Did you mean transitions\?"),
        ({"transitions": "many"}, "collect.transitions cannot be 'many': it should be a valid int"),
        ({"transitions": True}, "collect.transitions cannot be True: it should be a number"),
        ({"transitions": 0}, "collect.transitions cannot be 0: it should be greater"),
        ({"source": "log"}, "it should be 'random' or 'logs'"),
        ({"split": {"test": float("nan")}}, "collect.split.test cannot be nan"),
        ({"split": {"test": 0.5, "validation": 0.5}}, "collect.split: validation and test must"),
    ],
)
def test_a_bad_setting_is_named_with_its_remedy(given, message):
    with pytest.raises(ReverieError, match=message):
        parse(CollectParams, given, "collect")


def test_numbers_are_read_as_dvc_writes_them(tmp_path):
    (tmp_path / "params.yaml").write_text("collect: {transitions: 1000000.0, split: {test: 1e-05}}")
    params = parse(CollectParams, read_params(tmp_path / "params.yaml")["collect"], "collect")
    assert (params.transitions, params.split.test) == (1_000_000, 0.00001)


def test_a_mistyped_section_is_refused(tmp_path):
    (tmp_path / "params.yaml").write_text("sead: 1")
    with pytest.raises(ReverieError, match="Did you mean seed"):
        read_params(tmp_path / "params.yaml")


def test_weights_that_are_not_finite_are_never_saved(tmp_path):
    with pytest.raises(ReverieError, match="diverged"):
        Artifact("model").save(tmp_path, {}, {"w": np.array([1, np.nan])})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.json", b'{"version": 99}', "Upgrade Reverie"),
        ("model.json", b"{", "cannot be read"),
        ("model.safetensors", b"\x80\x04pickle", "cannot be read"),
    ],
)
def test_a_damaged_or_newer_artifact_is_explained(tmp_path, file, content, message):
    Artifact("model").save(tmp_path, {}, {"w": np.ones(2)})
    (tmp_path / file).write_bytes(content)
    with pytest.raises(ReverieError, match=message):
        Artifact("model").load(tmp_path)


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_is_a_bar_on_a_terminal_and_a_few_lines_elsewhere(
    terminal, caplog, capsys, monkeypatch
):
    caplog.set_level(logging.INFO, "reverie")
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress("work", 100) as advance:
        for _ in range(100):
            advance(1)
    assert caplog.messages == ([] if terminal else [f"work: {n} of 100" for n in (25, 50, 75, 100)])
    assert ("\x1b[" in capsys.readouterr().err) == terminal
