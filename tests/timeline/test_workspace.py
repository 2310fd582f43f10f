import json

import pytest

from reverie.runtime.params import read_params
from tests.stages.workspace import Workspace, ran
from tests.timeline.conftest import PASSWORD
from tests.timeline.warehouses import debts, stored

REWARD = "-S logs.columns.reward='payments.paid - cost'"


@pytest.mark.parametrize("form", ["csv", "sqlite"])
def test_inspect_proposes_the_roles_and_asks_only_for_the_reward(form, tmp_path, request):
    tables = debts()
    del tables["scores"]
    shown = Workspace(tmp_path).shell(f"reverie inspect {stored(tables, form, tmp_path, request)}")
    for line in (
        'cases={"key": ["case_id"], "starts": "opened_at", "ends": "closed_at"}',
        'customers={"key": ["customer_id"]}',
        'tickets={"time": "raised_at", "by": "kind"}',
        "columns.action=channel",
        "Set logs.columns.reward",
    ):
        assert line in shown


@pytest.mark.slow
def test_a_live_database_is_read_once_for_each_cut_off(tmp_path, request):
    url = stored(debts(), "postgres", tmp_path, request)
    with_password = url.replace("reader@", f"reader:{PASSWORD.replace(' ', '%20')}@")
    printed = Workspace(tmp_path).shell(f"reverie init here --logs {with_password} {REWARD}")
    workspace = Workspace(tmp_path / "here")
    logs = read_params(workspace.folder / "params.yaml")["logs"]
    assert logs["url"] == url and logs["until"].startswith("2025-")

    printed += workspace.shell(f"PGPASSWORD='{PASSWORD}' dvc repro collect")
    assert json.loads((workspace.folder / "metrics/collect.json").read_bytes())["episodes"] == 80
    workspace.set({"collect.split.test": 0.4})
    assert ran(workspace.shell("dvc repro collect")) == ["collect"], "with no password"
    workspace.set({"logs.until": "2025-04-20"})
    assert "PGPASSWORD" in workspace.shell("dvc repro collect", check=False)
    files = (file for file in workspace.folder.rglob("*") if file.is_file())
    assert "zqx" not in printed and not [file for file in files if b"zqx" in file.read_bytes()]
