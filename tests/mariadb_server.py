"""A MariaDB server with its own data directory, socket and port."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

PASSWORD = "pä@ss/wörd-✓"


class MariadbServer:
    """Has the database `shop`, on which the account `recs` has all privileges."""

    def __init__(self, directory, program):
        self.socket_path = directory / "socket"
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self.url = f"mariadb://recs@127.0.0.1:{self.port}/shop"
        (directory / "data").mkdir()
        options = [
            "--no-defaults",
            f"--datadir={directory / 'data'}",
            f"--user={getpass.getuser()}",
            "--innodb-log-file-size=16M",
            "--innodb-flush-log-at-trx-commit=0",
            "--skip-name-resolve",
        ]
        install_options = ["--skip-test-db", "--auth-root-authentication-method=normal"]
        subprocess.run(
            ["mariadb-install-db", *options, *install_options], check=True, capture_output=True
        )
        # The server's defaults are unfavourable: Latin-1, no strict mode, and not UTC.
        options += ["--sql-mode=", "--default-time-zone=+09:00", "--character-set-server=latin1"]
        options += [f"--socket={self.socket_path}", f"--port={self.port}"]
        options += ["--bind-address=127.0.0.1", f"--log-error={directory / 'log'}"]
        self.process = subprocess.Popen([program, *options], stderr=subprocess.DEVNULL)

    def wait_until_ready(self):
        deadline = time.monotonic() + 60
        while not self.socket_path.exists():
            assert self.process.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        self.recreate_database()
        self.execute(f"grant all on shop.* to recs@'127.0.0.1' identified by '{PASSWORD}'")

    def connect(self, database="shop"):
        import pymysql

        return pymysql.connect(
            unix_socket=str(self.socket_path), user="root", database=database, autocommit=True
        )

    def execute(self, *statements, database="shop"):
        """Run the statements as root in UTC, and return the last one's rows."""
        with self.connect(database) as connection, connection.cursor() as cursor:
            for statement in ("set time_zone = '+00:00'", *statements):
                cursor.execute(statement)
            return list(cursor.fetchall())

    def recreate_database(self):
        self.execute("drop database if exists shop", "create database shop", database=None)

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module")
def mariadb_server():
    program = shutil.which("mariadbd", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    if not program:
        pytest.skip("MariaDB is not installed")
    pytest.importorskip("pymysql")
    with tempfile.TemporaryDirectory() as directory:
        server = MariadbServer(Path(directory), program)
        try:
            server.wait_until_ready()
            yield server
        finally:
            server.stop()


@pytest.fixture
def mariadb(mariadb_server, monkeypatch):
    """The server with an empty database, and its password in the environment."""
    monkeypatch.setenv("RECSYS_SOURCE_PASSWORD", PASSWORD)
    monkeypatch.setenv("RECSYS_EXPORT_PASSWORD", PASSWORD)
    mariadb_server.recreate_database()
    return mariadb_server
