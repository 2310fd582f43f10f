"""What needs no running cluster."""

import socket
import sys
import threading

import pytest

from reverie import ReverieError
from reverie.runtime.cluster import Cluster, ClusterParams
from reverie.runtime.settings import parse
from reverie.runtime.shipping import pack
from tests.stages.workspace import Workspace


def test_code_and_the_files_asked_for_are_shipped_but_no_data_or_environment(tmp_path):
    wanted = ["my_env.py", "sims/data/rules.py", "maps/a.xml"]
    unwanted = ["data/a.py", ".venv/a.py", "env/pyvenv.cfg", "env/a.py", "logs.csv", ".env"]
    for name in wanted + unwanted:
        (tmp_path / "work" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "work" / name).touch()
    pack(tmp_path / "work", ["maps/*.xml"], parcel := tmp_path / "parcel")
    sent = {file.relative_to(parcel).as_posix() for file in parcel.rglob("*") if file.is_file()}
    assert {name for name in sent if not name.startswith("reverie/")} == set(wanted)
    assert "reverie/envs/rollout.py" in sent


@pytest.mark.parametrize("pattern", ["absent/*", "../*", "/maps/*", ""])
def test_a_pattern_must_match_inside_the_workspace(pattern, tmp_path):
    with pytest.raises(ReverieError, match="matches no file inside the workspace"):
        pack(tmp_path, [pattern], tmp_path / "parcel")


@pytest.mark.parametrize("address", ["auto", "ray://head:10001", "head:99999", ":6379"])
def test_an_address_is_a_host_and_port(address):
    with pytest.raises(ReverieError, match=r"cluster.address cannot be .*host:port"):
        parse(ClusterParams, {"address": address}, "cluster")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ReverieError, match=r"pip install .*\[ray\]"):
        Cluster(ClusterParams(address="127.0.0.1:1"))


def test_an_address_where_nothing_listens_ends_the_stage(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(SystemExit, match=f"no Ray cluster at cluster.address {address}"):
            Workspace.create(tmp_path, changes={"cluster.address": address}).run_here(["collect"])


def test_another_kind_of_server_is_not_taken_for_a_cluster():
    def refuse():
        with server.accept()[0] as visitor:
            visitor.recv(100)
            visitor.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=refuse, daemon=True).start()
        with pytest.raises(ReverieError, match="something else answers"):
            Cluster(ClusterParams(address=f"127.0.0.1:{server.getsockname()[1]}"))


def test_a_head_behind_tls_need_only_be_listening(monkeypatch):
    monkeypatch.setenv("RAY_USE_TLS", "1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        params = ClusterParams(address=f"127.0.0.1:{silent.getsockname()[1]}")
        Cluster(params)
    with pytest.raises(ReverieError, match="no Ray cluster"):
        Cluster(params)


def test_params_with_no_cluster_section_serve_and_ray_is_not_imported(tmp_path):
    workspace = Workspace.create(tmp_path)
    before, *_ = (tmp_path / "params.yaml").read_text().partition("\ncluster:")
    (tmp_path / "params.yaml").write_text(before)
    assert " ray" not in workspace.shell("python -X importtime -m stages.collect")
    assert workspace.metrics("collect")["transitions"] == 1500
