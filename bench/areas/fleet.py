"""A fleet's profiles in Debian's ClickHouse, whose server shares the cores with stethos."""

import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.rows import Bench, Skipped, Verdict
from bench.running import Failure, Timing
from tools import clickhouse

HOSTS, SERVICES, INTERVALS = 1000, 20, 60
STACKS, DEPTH, FUNCTIONS = 2500, 30, 2000  # of a service
SEEN = 250  # the stacks in a host's profile. With 3 samples each, that is 4 busy CPUs at 19 Hz
PERIOD = 52_631_578
SECOND = 10**9


def simulate(server: clickhouse.Server, start: int) -> None:
    """Fills the tables of the database `fleet`. A service's stacks branch more as they deepen."""
    expires = "today() + 60"
    service, stack = f"intDiv(number, {STACKS})", f"number % {STACKS}"
    branch = f"intDiv({stack} * (3 * level * level + 1), {STACKS})"
    function = f"cityHash64(level, {branch}) % {FUNCTIONS}"
    server.query(
        f"""INSERT INTO fleet.frames_v1 SELECT intHash64(number), {expires},
            concat('service', toString(intDiv(number, {FUNCTIONS})), '::Handler::function_',
                   toString(number)), '', 'server', '', 0, 0, 0
        FROM numbers({SERVICES * FUNCTIONS})"""
    )
    server.query(
        f"""INSERT INTO fleet.stacks_v1 SELECT intHash64(number), {expires},
            arrayMap(level -> intHash64({service} * {FUNCTIONS} + {function}), range({DEPTH}))
        FROM numbers({SERVICES * STACKS})"""
    )
    spread, dice = STACKS // SEEN, f"intHash32((step * {HOSTS} + number) * {SEEN} + i)"
    for step in range(INTERVALS):
        begins, roll = (start + 10 * step) * SECOND, dice.replace("step", str(step))
        server.query(
            f"""INSERT INTO fleet.profiles_v1 (slot, service, start_ns, end_ns, sender, sequence,
                series, expires, label_keys, label_values, thread, pid, event, is_clock, stacks,
                samples, periods)
            SELECT {begins // (600 * SECOND)}, concat('s', toString(number % {SERVICES})) AS name,
                {begins}, {begins + 10 * SECOND}, intHash64(number), {step + 1}, 1, {expires},
                ['host', 'process', 'service'], [concat('host', toString(number)), name, name],
                name, 1000 + number, 'cpu-clock', 1,
                arrayMap(i -> intHash64(number % {SERVICES} * {STACKS} + i * {spread}
                                        + {roll} % {spread}), range({SEEN})),
                arrayMap(i -> toUInt64(1 + intDiv({roll}, 100) % 5), range({SEEN})) AS counts,
                arrayMap(count -> count * {PERIOD}, counts)
            FROM numbers({HOSTS})"""
        )
    while server.query("SELECT count() FROM system.merges") != "0":
        time.sleep(0.5)


def cpu_seconds(server: clickhouse.Server) -> float:
    assert server.process
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def log_costs(bench: Bench, source: str, servers: list[clickhouse.Server], start: int) -> None:
    """What a fleet's needs are estimated from. Hosts of one service send a minute at a time."""
    size = "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table = 'profiles_v1'"
    bench.log(f"{int(servers[0].query(size)) / HOSTS / INTERVALS:.0f} bytes on disk a profile")
    before, batches = 0.0, 0
    for minute in range(10):
        for host in range(0, 5 * SERVICES, SERVICES):
            times = f"{start + 60 * minute},{start + 60 * minute + 60}"
            words = ["export", "-i", source, "--where", f"host=host{host}", "--time", times]
            bench.runner.run(bench.stethos(*words, "--to", f"clickhouse://{servers[1].address}/a"))
            batches += minute > 0
        before = before if minute else cpu_seconds(servers[1])  # the stacks are known from now on
    spent = (cpu_seconds(servers[1]) - before) / batches
    bench.log(f"{1000 * spent:.1f} ms of the server's CPU to connect and take a minute of a host")


def clickhouse_fleet(bench: Bench) -> Iterator[Verdict]:
    """flame on ten minutes of 1,000 simulated hosts in ClickHouse"""
    if not clickhouse.PROGRAM:
        raise Skipped(clickhouse.MISSING)
    with tempfile.TemporaryDirectory(dir=bench.runner.directory) as directory:
        with clickhouse.servers(Path(directory), 2) as servers:
            url = f"clickhouse://{servers[0].address}/fleet"
            Path(directory, "one.folded").write_text("main 1\n")
            bench.runner.run(bench.stethos("export", "--to", url, Path(directory, "one.folded")))
            servers[0].query("TRUNCATE TABLE fleet.profiles_v1")
            start = int(time.time()) // 10 * 10 - 10 * INTERVALS
            simulate(servers[0], start)

            chosen = ["-i", url, "--since", "1h"]
            commands = {
                "all hosts": bench.stethos("flame", *chosen, "-o", "fleet.svg"),
                "one service": bench.stethos("flame", *chosen, "--where=service=s1", "-o", "s.svg"),
            }
            runs = bench.runner.take_turns(list(commands.values()), 5)
            timings = [Timing.of(label, own) for label, own in zip(commands, runs)]
            bench.log("; ".join(map(str, timings)))
            folded = bench.runner.run(bench.stethos("collapse", *chosen), keep_output=True).stdout
            drawn = sum(int(line.rsplit(maxsplit=1)[1]) for line in folded.splitlines())
            if drawn != int(
                servers[0].query("SELECT sum(arraySum(periods)) FROM fleet.profiles_v1")
            ):
                raise Failure("the total that was read is not the one that was stored")
            log_costs(bench, url, servers, start)
    yield Verdict("under 2 s", f"{timings[0].seconds:.2f} s", timings[0].seconds < 2)


ROWS = [clickhouse_fleet]
