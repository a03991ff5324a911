"""Private ClickHouse servers for the tests and the benchmarks. They listen only on 127.0.0.1."""

import contextlib
import http.client
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

RUNTIMES = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "stethos-runtimes"
PROGRAM = shutil.which("clickhouse-server", path=f"{RUNTIMES}/bin:{os.environ['PATH']}")
MISSING = "this needs Debian's clickhouse-server, which ./dev test unpacks"
CLUSTER = "fleet"
PASSWORD = "open sesame"  # of the users `writer` and `reader`

CONFIG = """<yandex>
  <logger><level>warning</level><errorlog>{directory}/errors.log</errorlog></logger>
  <listen_host>127.0.0.1</listen_host>
  <http_port>{http}</http_port>
  <tcp_port>{native}</tcp_port>
  <path>{directory}/data/</path>
  <tmp_path>{directory}/data/tmp/</tmp_path>
  <users_config>users.xml</users_config>
  <timezone>Asia/Tokyo</timezone>
  <keep_alive_timeout>1</keep_alive_timeout>
  <mark_cache_size>100000000</mark_cache_size>
  {more}
</yandex>"""

USER = """<{name}><password>{password}</password><profile>{profile}</profile><quota>default</quota>
  <networks><ip>127.0.0.1</ip></networks></{name}>"""

# The profile `lenient` would answer with a part of the data, if stethos let it.
USERS = f"""<yandex>
  <profiles>
    <default><background_pool_size>2</background_pool_size>
      <background_schedule_pool_size>2</background_schedule_pool_size>
      <connect_timeout_with_failover_ms>10000</connect_timeout_with_failover_ms></default>
    <reader><readonly>1</readonly></reader>
    <lenient><skip_unavailable_shards>1</skip_unavailable_shards></lenient>
  </profiles>
  <users>
    {USER.format(name="default", password="", profile="default")}
    {USER.format(name="lenient", password="", profile="lenient")}
    {USER.format(name="writer", password=PASSWORD, profile="default")}
    {USER.format(name="reader", password=PASSWORD, profile="reader")}
  </users>
  <quotas><default/></quotas>
</yandex>"""


def reserve_port() -> socket.socket:
    """A free port that stays ours, and refuses connections while no server of ours listens on it.

    A server may bind it too, if it asks for SO_REUSEADDR.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


def port_of(holder: socket.socket) -> int:
    return int(holder.getsockname()[1])


class Server:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.holders = [reserve_port() for _ in range(3)]
        self.port, self.native_port, self.replica_port = map(port_of, self.holders)
        self.address = f"127.0.0.1:{self.port}"
        self.process: subprocess.Popen[bytes] | None = None

    def configure(self, more: str) -> None:
        self.directory.mkdir(parents=True)
        (self.directory / "users.xml").write_text(USERS)
        (self.directory / "config.xml").write_text(
            CONFIG.format(
                directory=self.directory, http=self.port, native=self.native_port, more=more
            )
        )

    def start(self) -> None:
        """Returns once it answers. Does nothing if it is running."""
        assert PROGRAM, MISSING
        if self.process:
            return
        words = ["setpriv", "--pdeathsig=KILL", PROGRAM, "--config-file=config.xml"]
        with open(self.directory / "output.log", "ab") as log:
            self.process = subprocess.Popen(words, cwd=self.directory, stdout=log, stderr=log)
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(ConnectionError):
                self.query("SELECT 1")
                return
            time.sleep(0.05)
        raise RuntimeError(f"ClickHouse did not start: see the logs in {self.directory}")

    def kill(self) -> None:
        if self.process:
            self.process.send_signal(signal.SIGKILL)
            self.process.wait()
            self.process = None

    def close(self) -> None:
        self.kill()
        for holder in self.holders:
            holder.close()

    def query(self, sql: str) -> str:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        with contextlib.closing(connection):
            connection.request("POST", "/", sql.encode())
            response = connection.getresponse()
            text = response.read().decode(errors="replace")
        if response.status != 200:
            raise RuntimeError(f"{sql[:300]}: {text}")
        return text.rstrip("\n")


def cluster_of(shards: Sequence[Sequence[Server]]) -> str:
    text = ""
    for shard in shards:
        text += "<shard><internal_replication>true</internal_replication>"
        for replica in shard:
            text += f"<replica><host>127.0.0.1</host><port>{replica.native_port}</port></replica>"
        text += "</shard>"
    return text


@contextlib.contextmanager
def servers(directory: Path, count: int, keeper_port: int = 0) -> Iterator[list[Server]]:
    """Running servers. They are the shards of CLUSTER, and also the replicas of `mirrors`."""
    with contextlib.ExitStack() as stack:
        made = [Server(directory / f"server{number}") for number in range(count)]
        clusters = f"""<remote_servers>
          <{CLUSTER}>{cluster_of([[each] for each in made])}</{CLUSTER}>
          <mirrors>{cluster_of([made])}</mirrors></remote_servers>"""
        for server in made:
            stack.callback(server.close)
            keeper = f"""<macros><shard>1</shard><replica>{server.port}</replica></macros>
              <interserver_http_host>127.0.0.1</interserver_http_host>
              <interserver_http_port>{server.replica_port}</interserver_http_port>
              <zookeeper>
                <node><host>127.0.0.1</host><port>{keeper_port}</port></node></zookeeper>"""
            server.configure(clusters + (keeper if keeper_port else ""))
            server.start()
        yield made
