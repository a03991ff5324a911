"""Sending to ClickHouse and reading it back, against real servers that the tests start."""

import contextlib
import itertools
import random
import re
import signal
import socket
import struct
import time

import pytest

from support import ROOT
from support.backends import CUT, HANG, SERVICE, Agent, Mock, Relay
from support.profiles import folded, report
from support.running import wait_for
from support.runtimes import runtime
from support.stores import KERNEL, NOON, PERIOD, PYTHON, SECOND, SLEEPING, Segment, row
from tools import clickhouse

pytestmark = [
    pytest.mark.sampled,
    pytest.mark.skipif(not clickhouse.PROGRAM, reason=clickhouse.MISSING),
]

NUMBERS = itertools.count()
UTC = {"env": {"TZ": "UTC"}}
HOSTILE = "x'); DROP TABLE a; --\\ %s\t\"é`{0}"


class Database:
    def __init__(self, servers, cluster=""):
        self.servers, self.name = servers, f"test{next(NUMBERS)}"
        self.settings = f"cluster={cluster}" if cluster else ""
        self.url = f"clickhouse://{servers[0].address}/{self.name}"

    def to(self, *settings):
        """The URL that makes the tables."""
        addresses = ",".join(each.address for each in self.servers)
        query = "&".join(filter(None, [self.settings, *settings]))
        return f"clickhouse://{addresses}/{self.name}?{query}"

    def query(self, sql, server=0):
        return self.servers[server].query(sql.replace("@", f"{self.name}."))

    def tables(self):
        """Those that hold rows, on each server."""
        ending = "_local" if self.settings else ""
        names = [f"@{name}_v1{ending}" for name in ("profiles", "stacks", "frames")]
        return itertools.product(range(len(self.servers)), names)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with clickhouse.servers(tmp_path_factory.mktemp("clickhouse"), 2) as servers:
        for server in servers:
            server.query("SYSTEM STOP MERGES")  # which would hide what was sent twice
        yield servers


@pytest.fixture
def shards(tmp_path):
    """Servers that a test may kill."""
    with clickhouse.servers(tmp_path, 2) as servers:
        yield servers


@pytest.fixture(scope="module")
def current(runners, tmp_path_factory):
    prefix, directory = clickhouse.RUNTIMES / "chdb", tmp_path_factory.mktemp("chdb")
    if not (prefix / "node_modules/chdb").is_dir():
        pytest.skip("this needs npm's chdb, which './dev test -m slow' installs")
    with runners("any", directory) as run, contextlib.closing(clickhouse.Server(directory)) as made:
        node = run.start(runtime("node"), ROOT / "tests/support/chdb.mjs", prefix, directory)
        wait_for(lambda: node.so_far("stdout") or node.poll() is not None)
        assert node.poll() is None, node.so_far("stderr")
        made.port = int(node.so_far("stdout"))
        made.address = f"127.0.0.1:{made.port}"
        assert int(made.query("SELECT version()").split(".")[0]) >= 26
        made.query("SYSTEM STOP MERGES")
        yield [made]


LATER = [pytest.param(each, marks=pytest.mark.slow) for each in ("current", "current cluster")]


@pytest.fixture(params=["one server", "two shards", *LATER])
def database(request):
    servers = request.getfixturevalue("current" if "current" in request.param else "running")
    if request.param in ("one server", "current"):
        return Database(servers[:1])
    return Database(servers, clickhouse.CLUSTER)


@pytest.fixture
def single(running):
    return Database(running[:1])


@pytest.fixture
def store(tmp_path):
    """Two minutes of three hosts. The third has the next version of the API, which parses less."""
    for sender, host in enumerate(["web1", "web2", "web3"], 1):
        segment = Segment(tmp_path / "store", sender=sender)
        labels = {"host": host, "version": "42" if host == "web3" else "41"}
        script = [("<module>", "job.py", PYTHON, 0), ("read", "[kernel.kallsyms]", KERNEL, 0)]
        for step in range(12):
            segment.add(
                row("main;serve;parse", 10 if host == "web3" else 30, **labels),
                row("main;serve;reply", 20 + step, 1_000_003 * sender + step, **labels),
                row("main;serve", 1, thread="timer", pid=11, **labels),
                row(script, 7, service="batch", process="python3", pid=12, host=host),
            )
    return tmp_path / "store"


def stacks(stethos, source, *options):
    return folded(stethos("collapse", "-i", source, *options, **UTC).stdout)


def totals(stethos, source, key, *options, **how):
    """{value: (samples, nanoseconds)}"""
    options = ["-i", source, "-s", key, "-g", "none", "--no-children", *options]
    rows = report(stethos, *options, **how)["events"][0]["rows"]
    return {each[key]: (each["self"]["samples"], each["self"]["period"]) for each in rows}


def quality_of(stethos, source, *options):
    return stethos("report", "-i", source, "--stdio", "-s", "comm", *options, **UTC).stdout


def test_what_is_read_back_is_what_was_sent(stethos, database, store):
    assert "sent 2046 samples" in stethos("export", "-i", store, "--to", database.to()).stderr
    parsing = {"web1": 30, "web2": 30, "web3": 10}
    assert totals(stethos, database.url, "host") == {
        host: (
            12 * (parse + 28) + 66,
            12 * ((parse + 8) * PERIOD + 1_000_003 * int(host[-1])) + 66,
        )
        for host, parse in parsing.items()
    }
    for options in [
        [],
        ["--where", "service=api"],
        ["--where", "host=web1", "--where", "host=web3", "--where", "service!=batch"],
        ["--where", "version="],
        ["--where", "host!=web1", "--where", "host!=web2"],
        ["--time", "2025-06-16T12:00:25,2025-06-16T12:01:00"],
        ["--time", "50%-100%"],
        ["--pid=11"],
    ]:
        assert stacks(stethos, database.url, *options) == stacks(stethos, store, *options), options
    if len(database.servers) > 1:
        for server in (0, 1):
            assert database.query("SELECT count() FROM @profiles_v1_local", server) != "0"


def test_every_reading_command_takes_it(stethos, database, store):
    stethos("export", "-i", store, "--to", database.to())

    def both(*words):
        texts = [stethos(*words, "-i", each, **UTC).stdout for each in (database.url, store)]
        return [sorted(text.splitlines()) for text in texts]

    ours, stores = both("script", "-G", "-F", "comm,time,period")
    assert ours == stores and len(ours) == 144
    ours, stores = both("diff", "version=41", "version=42")
    assert [each for each in ours if "%" in each] == [each for each in stores if "%" in each]
    assert any("parse" in each for each in ours)
    picture = stethos("flame", "-i", database.url, "--where", "service=batch", "-o", "-").stdout
    assert "&lt;module&gt;" in picture and "serve" not in picture
    assert "2,046 samples" in stethos("view", "-i", database.url, "-o", "page.html").stderr
    stethos("export", "-i", database.url, "--format", "pprof", "-o", "out.pb.gz")
    assert sum(stacks(stethos, "out.pb.gz").values()) == sum(stacks(stethos, store).values())


def test_the_server_does_the_adding_up(stethos, single, store):
    stethos("export", "-i", store, "--to", single.to())
    for command in (["flame"], ["report"], ["export", "--format", "pprof"]):
        with Relay(single.servers[0]) as relay:
            stethos(*command, "-i", f"clickhouse://{relay.address}/{single.name}")
            (sums,) = (each for each in relay.requests if b"ARRAY JOIN" in each.body)
            assert len(relay.answer(sums)[1]) == 4 * 32  # a row for each stack, and not 144


def test_the_steps_of_a_page_are_all_full(stethos, single, tmp_path):
    segment = Segment(tmp_path / "store", NOON + 10 * SECOND)
    for _ in range(730):  # too many for steps of two, and no multiple of three or four
        segment.add(row("main", 1))
    stethos("export", "-i", "store", "--to", single.url)
    with Relay(single.servers[0]) as relay:
        stethos("view", "-i", f"clickhouse://{relay.address}/{single.name}", "-o", "page.html")
        at = next(at for at, each in enumerate(relay.requests) if b"ARRAY JOIN" in each.body)
        assert [each[2] for each in struct.iter_unpack("<4Q", relay.answers[at])] == [5] * 146


def test_stacks_are_stored_once_and_profiles_count_once(stethos, database, store):
    stethos("export", "-i", store, "--to", database.to(), "--where", "host=web1")
    stethos("export", "-i", store, "--to", database.to())
    stethos("export", "-i", store, "--to", database.to("retention=31d"))
    assert database.query("SELECT count() FROM @stacks_v1") == "4"
    assert database.query("SELECT count() FROM @frames_v1") == "6"
    assert database.query("SELECT count() FROM @profiles_v1") == str(36 + 2 * 108)
    assert stacks(stethos, database.url) == stacks(stethos, store)


def test_names_and_labels_stay_text(stethos, database, tmp_path):
    frame = (HOSTILE + "\udcff", HOSTILE, 0, 0)
    Segment(tmp_path / "store").add(
        row([frame], 3, service=HOSTILE, thread=HOSTILE, note=HOSTILE), row("main", 5)
    )
    stethos("export", "-i", "store", "--to", database.to())
    assert stacks(stethos, database.url) == stacks(stethos, "store")
    for condition in (f"note={HOSTILE}", f"service={HOSTILE}"):
        assert totals(stethos, database.url, "host", "--where", condition)["web1"][0] == 3
    said = stethos("flame", "-i", database.url, "--where", "note=' OR 1 OR '", status=1).stderr
    assert "has those labels" in said


def test_waits_long_intervals_and_many_stacks(stethos, database, tmp_path):
    many = [row(f"main;f{number % 80};g{number // 80}", 1) for number in range(5100)]
    segment = Segment(tmp_path / "store").add(*many, seconds=3000)
    segment.add(row("main;" + "again;" * 3000 + "wait", 2, 9 * SECOND, event=SLEEPING))
    stethos("export", "-i", "store", "--to", database.to())
    late = ["--time", "2025-06-16T12:49:00,2025-06-16T12:49:01"]
    assert len(stacks(stethos, database.url, *late)) == 5100
    assert stacks(stethos, database.url) == stacks(stethos, "store")


def test_losses_are_shown_for_the_times_that_they_cover(stethos, database, tmp_path):
    segment = Segment(tmp_path / "store").add(row("main", 90), losses=(10, 0, 0, 0))
    segment.add(losses=(0, 3, 100, 100 * PERIOD)).add(row("main", 50))
    for _ in range(2):
        stethos("export", "-i", "store", "--to", database.to())
    for options in ([], ["--where", "service=api"], ["--time", "2025-06-16T12:00:20,"]):
        lines = [
            [line for line in quality_of(stethos, source, *options).splitlines() if "Qual" in line]
            for source in (database.url, "store")
        ]
        assert lines[0] == lines[1]
        assert ("dropped" in lines[0][0]) == ("--time" not in options)


def test_a_recording_is_sent_with_its_labels_and_counts_once(stethos, single, build):
    stethos("record", "-g", "-F", 999, build("known_split.c", "-O2"), 30, "hush")
    for commit in ("abc", "abc", "def"):
        stethos("export", "--to", single.url, "--label", f"commit={commit}")
    assert stacks(stethos, single.url, "--since", "1h", "--where", "commit=abc") == stacks(
        stethos, "perf.data"
    )
    assert set(totals(stethos, single.url, "commit")) == {"abc", "def"}
    assert set(totals(stethos, single.url, "host")) == {socket.gethostname()}
    assert "hush" not in single.query("SELECT * FROM @profiles_v1")
    stethos("export", "--to", single.url, "--cmdlines")
    assert "hush" in single.query("SELECT * FROM @profiles_v1")


def age(database, days):
    """Makes every row older."""
    for server, table in database.tables():
        columns = [line.split()[0] for line in database.query(f"DESC {table}").splitlines()]
        aged = ", ".join(f"{each} - {days}" if each == "expires" else each for each in columns)
        database.query(f"CREATE TABLE @aged AS {table} ENGINE = Memory", server)
        database.query(f"INSERT INTO @aged SELECT {aged} FROM {table}", server)
        database.query(f"TRUNCATE TABLE {table}", server)
        database.query(f"INSERT INTO {table} SELECT * FROM @aged", server)
        database.query("DROP TABLE @aged", server)


@pytest.mark.parametrize("version", ["shards", pytest.param("current", marks=pytest.mark.slow)])
def test_rows_go_when_their_retention_is_over(stethos, request, version, tmp_path):
    database = Database(request.getfixturevalue(version), clickhouse.CLUSTER)
    Segment(tmp_path / "short", sender=1).add(row("main;brief", 1))
    Segment(tmp_path / "long", sender=2).add(row("main;lasting", 1))
    stethos("export", "-i", "short", "--to", database.to("retention=2d"))
    stethos("export", "-i", "long", "--to", database.to("retention=60d"))
    age(database, 1)
    assert len(stacks(stethos, database.url)) == 2
    age(database, 2)
    assert stacks(stethos, database.url) == stacks(stethos, "long")

    age(database, 20)
    stethos("export", "-i", "long", "--to", database.to("retention=2d"))
    if version == "current":
        for _, table in database.tables():
            database.query(f"SYSTEM START MERGES {table}")
            database.query(f"OPTIMIZE TABLE {table} FINAL")
    wait_for(lambda: database.query("SELECT DISTINCT sender FROM @profiles_v1") == "2")
    wait_for(lambda: database.query("SELECT uniqExact(id) FROM @stacks_v1") == "1")
    wait_for(lambda: "brief" not in database.query("SELECT function FROM @frames_v1"))
    assert stacks(stethos, database.url) == stacks(stethos, "long")


def test_tables_of_other_versions_and_shapes(stethos, running, store):
    database = Database(running[:1])
    assert "no tables of profiles" in stethos("flame", "-i", database.url, status=1).stderr
    database.query(f"CREATE DATABASE {database.name}")
    database.query("CREATE TABLE @profiles_v2 (a UInt8) ENGINE = Memory")
    for words in (["flame", "-i", database.url], ["export", "-i", store, "--to", database.url]):
        assert re.search("version 2.*Upgrade", stethos(*words, status=1).stderr, re.S)
    database.query("DROP TABLE @profiles_v2")

    def refusal(url):
        return stethos("export", "-i", store, "--to", url, status=1).stderr

    assert "knows no cluster 'other'" in refusal(database.to("cluster=other"))
    stethos("export", "-i", store, "--to", database.url)
    assert "made without a cluster" in refusal(database.to("cluster=fleet"))
    database.query("TRUNCATE TABLE @stacks_v1")
    result = stethos("collapse", "-i", database.url)
    assert "lacks some stacks" in result.stderr and "[stack missing]" in result.stdout
    assert sum(folded(result.stdout).values()) == sum(stacks(stethos, store).values())


def test_a_shard_that_does_not_answer_is_an_error(stethos, shards, store):
    database = Database(shards, clickhouse.CLUSTER)
    stethos("export", "-i", store, "--to", database.to())
    shards[1].kill()
    # This user's profile says to pass over such shards.
    for url in (database.url, database.url.replace("//", "//lenient@"), database.to()):
        result = stethos("flame", "-i", url, "-o", "-", status=1)
        assert "a shard does not answer" in result.stderr and not result.stdout
    shards[1].start()
    assert stacks(stethos, database.url) == stacks(stethos, store)


def test_users_and_passwords(stethos, single, store, tmp_path):
    writer, reader = (single.url.replace("//", f"//{user}@") for user in ("writer", "reader"))
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbf" + clickhouse.PASSWORD.encode() + b"\r\n")
    stethos("export", "-i", store, "--to", f"{writer}?password_file=secret")
    right = {"STETHOS_CLICKHOUSE_PASSWORD": clickhouse.PASSWORD}
    assert totals(stethos, reader, "host", env=right) == totals(stethos, store, "host")
    stethos("view", "-i", reader, "-o", "page.html", env=right)
    assert clickhouse.PASSWORD not in (tmp_path / "page.html").read_text()
    wrong = {"STETHOS_CLICKHOUSE_PASSWORD": "hunter2"}
    said = stethos("flame", "-i", reader, env=wrong, status=1).stderr
    assert "Wrong password" in said and "$STETHOS_CLICKHOUSE_PASSWORD" in said
    assert "hunter2" not in said


def test_another_kind_of_server_is_told_from_clickhouse(stethos, single, store):
    native = f"clickhouse://127.0.0.1:{single.servers[0].native_port}/a"
    assert "Port" in stethos("flame", "-i", native, status=1).stderr
    with Mock() as mock:
        for mock.outage in (None, (200, b"<html>Welcome!</html>")):
            url = f"clickhouse://{mock.address}/a"
            for words in (["flame", "-i", url], ["export", "-i", store, "--to", url]):
                assert "not what ClickHouse would give" in stethos(*words, status=1).stderr


# ---- Agents


@pytest.fixture
def service(run, build):
    return lambda: run.start(build(SERVICE, "-O1"))


def waiting(directory):
    return list(directory.glob("*/" + "[0-9]" * 20))


def test_three_agents_add_up_across_kills_and_a_restarted_server(
    stethos, shards, service, tmp_path
):
    database = Database(shards, clickhouse.CLUSTER)
    for server in shards:
        server.query("SYSTEM STOP MERGES")
    Segment(tmp_path / "first").add(row("main", 1))
    stethos("export", "-i", "first", "--to", database.to())
    with Relay(shards[0]) as relay:
        url = f"clickhouse://{relay.address}/{database.name}"

        def start(host, target):
            return Agent(stethos, target, "--store", "store", "--to", url, f"--label=host={host}")

        relay.faults = [None, CUT, (500, b""), CUT, (429, b""), None, CUT]
        agents = {host: [start(host, service())] for host in "abc"}
        wait_for(lambda: not relay.faults)

        # The server has this agent's profiles, but it dies before it hears so.
        relay.outage = CUT
        seen = len(relay.requests)
        agents["a"][0].hand_over(2)
        wait_for(lambda: any("profiles_v1" in each.path for each in relay.requests[seen:]))
        agents["a"][0].kill()
        agents["a"].append(start("a", agents["a"][0].target))
        keys = "SELECT count() - uniqExact(sender, sequence, series) FROM @profiles_v1"
        wait_for(lambda: database.query(keys) != "0")

        for server in shards:
            server.kill()
        relay.outage = None
        agents["b"][0].hand_over(3)
        agents["b"][0].kill()
        agents["b"].append(start("b", agents["b"][0].target))
        for server in shards:
            server.start()
        for runs in agents.values():
            runs[-1].hand_over(2)
        for runs in agents.values():
            runs[-1].stop()

    sampled = {
        host: tuple(map(sum, zip(*(each.total() for each in runs))))
        for host, runs in agents.items()
    }
    assert totals(stethos, "store", "host") == sampled
    assert totals(stethos, database.url, "host", "--since", "1h") == sampled
    assert stacks(stethos, database.url, "--since", "1h") == stacks(stethos, "store")
    assert not waiting(tmp_path / "store/spool")


def test_a_full_spool_drops_profiles_and_readers_say_so(stethos, single, service, tmp_path):
    with Relay(single.servers[0]) as relay:
        url = f"clickhouse://{relay.address}/{single.name}?spool_size=32K"
        relay.outage = CUT  # so the first profiles do arrive, and must not be counted as dropped
        first = Agent(stethos, service(), "--to", url, "--spool", "spool")
        first.hand_over(14)
        first.kill()
        assert len(waiting(tmp_path / "spool")) == 8
        assert "been dropped" in first.said()
        second = Agent(stethos, first.target, "--to", url, "--spool", "spool")
        second.hand_over(2)
        relay.outage = None
        second.stop()
    kept = totals(stethos, single.url, "comm").popitem()[1]
    gaps = "SELECT sum(dropped_profiles), sum(dropped_samples), sum(dropped_period)"
    count, *dropped = map(int, single.query(f"{gaps} FROM @profiles_v1 FINAL").split())
    assert count >= 8
    for at in (0, 1):
        assert kept[at] + dropped[at] == first.total()[at] + second.total()[at]
    assert re.search(rf"\b{count} profiles", quality_of(stethos, single.url))


def test_a_damaged_spool_counts_as_dropped(stethos, single, service, tmp_path):
    with Relay(single.servers[0]) as relay:
        options = ["--to", f"clickhouse://{relay.address}/{single.name}?timeout=20s", "--spool=s"]
        relay.outage = HANG
        first = Agent(stethos, service(), *options)
        first.hand_over(4)
        first.kill()
        files = sorted(waiting(tmp_path / "s"))
        files[0].write_bytes(b"")
        files[2].write_bytes(files[2].read_bytes()[:-1] + b"?!")
        relay.outage = None
        second = Agent(stethos, first.target, *options)
        second.hand_over(1)
        assert "2 profiles have been dropped" in second.stop().stderr
    assert "2 profiles" in quality_of(stethos, single.url)


@pytest.mark.thorough
def test_an_agent_notices_that_the_tables_were_emptied(stethos, single, service):
    agent = Agent(stethos, service(), "--to", single.url, "--spool=s")
    for statement in ("TRUNCATE TABLE @stacks_v1", f"DROP DATABASE {single.name}"):
        since = f"{time.time():.6f},"
        agent.hand_over(2)
        wait_for(lambda: stethos("report", "-i", single.url, "--time", since, status=None).stdout)
        agent.process.send_signal(signal.SIGSTOP)
        single.query(statement)
        agent.process.send_signal(signal.SIGCONT)
        since = f"{time.time():.6f},"
        words = ["collapse", "-i", single.url, "--time", since]
        assert "[stack missing]" not in wait_for(lambda: stethos(*words, status=None).stdout)
    agent.stop()


@pytest.mark.thorough
def test_batches(stethos, single, service):
    with Relay(single.servers[0]) as relay:
        url = f"clickhouse://{relay.address}/{single.name}?every=10m"
        agent = Agent(stethos, service(), "--to", url, "--spool=s")
        agent.hand_over(12)
        agent.stop()
        assert 2 <= sum("profiles_v1" in each.path for each in relay.requests) <= 3
    assert totals(stethos, single.url, "comm").popitem()[1] == agent.total()


@pytest.mark.thorough
def test_batches_shrink_for_a_proxy_that_finds_them_too_large(stethos, single, service):
    with Relay(single.servers[0]) as relay:
        relay.outage = (503, b"")
        url = f"clickhouse://{relay.address}/{single.name}"
        agent = Agent(stethos, service(), "--to", url, "--spool=s")
        wait_for(lambda: "HTTP 503" in agent.said())
        agent.hand_over(6)
        relay.faults, relay.outage = [(413, b"")] * 2, None
        agent.stop()
    assert int(single.query("SELECT uniqExact(_part) FROM @profiles_v1")) > 2
    assert totals(stethos, single.url, "comm").popitem()[1] == agent.total()


def test_export_fits_its_requests_to_a_proxy(stethos, single, store, tmp_path):
    Segment(tmp_path / "store", sender=4).add(*(row(f"main;f{each}", 1) for each in range(50)))
    with Relay(single.servers[0]) as relay:
        url, relay.size_max = f"clickhouse://{relay.address}/{single.name}", 800
        stethos("export", "-i", store, "--to", url)
        assert stacks(stethos, single.url) == stacks(stethos, store)
        for table in ("frames", "stacks", "profiles"):
            assert max(len(each.body) for each in relay.requests if table in each.path) > 800
        relay.size_max = 300
        said = stethos("export", "-i", store, "--to", url, status=1).stderr
    assert "HTTP 413" in said and "take larger requests" in said


def test_a_profile_that_is_too_large_counts_as_dropped(stethos, single, service, tmp_path):
    with Relay(single.servers[0]) as relay:
        url, relay.size_max = f"clickhouse://{relay.address}/{single.name}", 700
        label = f"bulk={random.Random(1).randbytes(1000).hex()}"
        agent = Agent(stethos, service(), "--to", url, "--spool=s", "--label", label)
        wait_for(lambda: "a profile was refused" in agent.said())
        relay.size_max = None
        agent.hand_over(2)
        said = agent.stop(status=1).stderr
    assert not waiting(tmp_path / "s") and "full or damaged" not in said
    gaps = "SELECT sum(dropped_profiles), sum(dropped_samples), sum(dropped_period)"
    count, *dropped = map(int, single.query(f"{gaps} FROM @profiles_v1 FINAL").split())
    assert f"refused {count} profile" in said
    kept = totals(stethos, single.url, "comm").popitem()[1]
    assert (kept[0] + dropped[0], kept[1] + dropped[1]) == agent.total()


@pytest.mark.slow
def test_replicas(stethos, run, store, tmp_path):
    with clickhouse.reserve_port() as holder:
        port = clickhouse.port_of(holder)
        settings = {"clientPortAddress": "127.0.0.1", "clientPort": port, "dataDir": "keeper"}
        settings["admin.enableServer"] = "false"
        (tmp_path / "zoo.cfg").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        jar = "/usr/share/java/zookeeper.jar"
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        keeper = run.start(runtime("java"), "-cp", jar, main, "./zoo.cfg")

        def is_listening():
            assert keeper.poll() is None, keeper.so_far("stderr")
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_for(is_listening)
        with clickhouse.servers(tmp_path, 2, port) as servers:
            database = Database(servers, "mirrors")
            stethos("export", "-i", store, "--to", database.to())
            for server, table in database.tables():
                database.query(f"SYSTEM SYNC REPLICA {table}", server)
            servers[0].kill()
            assert stacks(stethos, database.to()) == stacks(stethos, store)
            Segment(store, NOON + 600 * SECOND, sender=9).add(row("main;later", 4))
            stethos("export", "-i", store, "--to", database.to())
            assert stacks(stethos, database.to()) == stacks(stethos, store)
