import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

PASSWORD = "zqx s3cret"


@pytest.fixture(scope="session")
def postgres():
    """A server on loopback. Calling this loads some tables, and gives a URL that may only read."""
    dbapi = pytest.importorskip("adbc_driver_postgresql.dbapi")
    found = [
        *Path("/usr/lib/postgresql").glob("*/bin/initdb"),
        *filter(None, [shutil.which("initdb")]),
    ]
    if not found:
        pytest.skip("it needs PostgreSQL's server programs")
    programs, user = Path(found[0]).parent, "nobody" if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        if user:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        def execute(database, *statements, tables=()):
            url = f"postgresql://owner@127.0.0.1:{port}/{database}"
            with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
                for name, table in dict(tables).items():
                    cursor.adbc_ingest(name, table)
                for statement in statements:
                    cursor.execute(statement)

        def load(tables, *statements):
            loaded.append(name := f"warehouse{len(loaded)}")
            execute("postgres", f"CREATE DATABASE {name}")
            grants = (
                "GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader",
                "REVOKE CREATE ON SCHEMA public FROM PUBLIC",
                f"REVOKE TEMPORARY ON DATABASE {name} FROM PUBLIC",
            )
            execute(name, *statements, *grants, tables=tables)
            return f"postgresql://reader@127.0.0.1:{port}/{name}"

        run("initdb", "-U", "owner", "-E", "UTF8", "--locale=C", "--no-sync", "-A", "trust")
        access = "host all owner 127.0.0.1/32 trust\nhost all reader 127.0.0.1/32 scram-sha-256\n"
        Path(folder, "data/pg_hba.conf").write_text(access)
        options = f"-p {port} -h 127.0.0.1 -k '' -c fsync=off"
        run("pg_ctl", "start", "-w", "-l", "log", "-o", options)
        loaded = []
        try:
            execute("postgres", f"CREATE USER reader PASSWORD '{PASSWORD}'")
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("PGPASSWORD", PASSWORD)
                yield load
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
