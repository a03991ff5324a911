"""sql and export --format sqlite, judged by script, report, Python's SQLite and known workloads."""

import csv
import io
import json
import re
import sqlite3
from pathlib import Path

import pytest

from support.marks import needs_root
from support.running import FAILURE

RECORDINGS = Path(__file__).parent / "recordings"
STACKS = RECORDINGS / "v1-stacks.data"
WALL = RECORDINGS / "v1-wall-pipe.data"
MANUAL = Path(__file__).parents[1] / "docs" / "sql.md"


def ask(stethos, query, *files):
    rows = json.loads(stethos("sql", "-f", "--json", query, *files).stdout)
    return [tuple(row.values()) for row in rows]


@pytest.mark.parametrize("path", [STACKS, WALL], ids=lambda path: path.stem)
def test_stacks_weigh_what_collapse_says(stethos, path):
    query = "SELECT comm || ';' || folded, sum(period) FROM samples JOIN stacks USING (stack)"
    ours = dict(ask(stethos, query + " GROUP BY 1", path))
    lines = [line.rsplit(" ", 1) for line in path.with_suffix(".folded").read_text().splitlines()]
    assert sorted(ours.values()) == sorted(int(weight) for _, weight in lines)


def test_functions_have_the_samples_that_report_gives_them(stethos):
    words = ["--stdio", "--no-children", "-g", "none", "-q", "-F", "sample,sym", "-t", "|"]
    lines = stethos("report", "-f", "-i", STACKS, *words).stdout.splitlines()
    cells = [line.split("|") for line in lines if "|" in line]
    theirs = {name.strip()[4:]: int(count) for count, name in cells}
    assert dict(ask(stethos, "SELECT function, count(*) FROM samples GROUP BY 1", STACKS)) == theirs


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM samples ORDER BY id DESC",
        "SELECT state, function, count(*) FROM samples GROUP BY 1, 2 ORDER BY 1 DESC, 2",
        "SELECT DISTINCT state FROM samples ORDER BY state",
        "SELECT id, state FROM samples ORDER BY state DESC, period, id LIMIT 50",
        "SELECT f.function, sum(id) FROM samples JOIN frames f USING (stack) GROUP BY 1 ORDER BY 1",
        "SELECT count(*) FROM samples WHERE stack = '1' OR stack = 2.0 OR cpu = NULL",
        "SELECT count(*) FROM frames WHERE function = 'MAIN' COLLATE NOCASE",
        "SELECT stack, count(*) FROM frames WHERE depth IN (2, 0, 99) GROUP BY 1 ORDER BY 1",
        "SELECT * FROM frames ORDER BY stack, depth",
        "SELECT * FROM processes ORDER BY process",
    ],
)
def test_queries_agree_with_the_exported_database(stethos, tmp_path, query):
    stethos("export", "-f", "--format", "sqlite", STACKS, WALL)
    theirs = sqlite3.connect(tmp_path / "profile.sqlite").execute(query).fetchall()
    assert theirs and ask(stethos, query, STACKS, WALL) == theirs


def test_each_recording_keeps_its_own_samples(stethos):
    query = "SELECT function, count(*) FROM samples JOIN processes USING (process)"
    for path in STACKS, WALL:
        among = ask(stethos, f"{query} WHERE recording = '{path}' GROUP BY 1", STACKS, WALL)
        assert among == ask(stethos, f"{query} GROUP BY 1", path)


@needs_root
def test_tracepoints_have_typed_fields(stethos):
    events = "syscalls:sys_enter_write,syscalls:sys_exit_openat,sched:sched_process_exec"
    script = "dd if=/dev/zero of=/dev/null bs=1000 count=7 status=none; ! cat /no/such 2>&-"
    stethos("record", "-e", events, "sh", "-c", script)
    writes = "SELECT fd, count(*), sum(count) FROM sys_enter_write WHERE sample_comm = 'dd'"
    assert ask(stethos, writes) == [(1, 7, 7000)]
    assert ask(stethos, "SELECT min(ret) FROM sys_exit_openat") == [(-2,)]
    programs = ask(stethos, "SELECT filename FROM sched_process_exec")
    assert [Path(name).name for name, in programs][-2:] == ["dd", "cat"]


@needs_root
def test_the_manual_s_queries_have_answers(stethos):
    events = "cpu-clock,syscalls:sys_enter_write,raw_syscalls:sys_enter,raw_syscalls:sys_exit"
    copy = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=30"]
    stethos("record", "-g", "-e", events, *copy)
    stethos("record", "--wall", "-o", "wall.data", "sh", "-c", "sleep 0.05; sleep 0.05")
    queries = re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    assert len(queries) == 6
    for query in queries:
        assert ask(stethos, query, *([] if "sys_e" in query else [STACKS, "wall.data"])), query


def test_command_lines_are_exported_only_on_request(stethos, tmp_path):
    stethos("record", "sh", "-c", "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done", "hunter2")
    assert ask(stethos, "SELECT count(*) FROM processes WHERE cmdline LIKE '% hunter2'") == [(1,)]
    for request, shown in ([], False), (["--label-cmdline"], True):
        stethos("export", "--format", "sqlite", *request)
        assert (b"hunter2" in (tmp_path / "profile.sqlite").read_bytes()) == shown


def test_percentiles_are_nearest_ranks(stethos):
    numbers = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n WHERE x < 200)"
    query = f"{numbers} SELECT percentile(x, 50), percentile(x, 99), percentile(NULL, 1) FROM n"
    assert ask(stethos, query, STACKS) == [(100, 198, None)]


def test_json_keeps_every_digit(stethos):
    query = "SELECT 1234567.123456789, 1.0 / 3, 0.1, 1e999"
    assert ask(stethos, query, STACKS) == [(1234567.123456789, 1 / 3, 0.1, None)]


def test_names_stay_text(stethos):
    query = """SELECT '=1+1' a, 'x,"y"' b, char(27) || '[2J' c, -5 d, NULL e"""
    table = list(csv.reader(io.StringIO(stethos("sql", "-f", "--csv", query, STACKS).stdout)))
    assert table == [list("abcde"), ["'=1+1", 'x,"y"', "\\x1b[2J", "-5", ""]]
    assert "\x1b" not in stethos("sql", "-f", query, STACKS).stdout


def test_a_table_aligns_and_a_file_may_hold_several_statements(stethos, tmp_path):
    text = "\ufeffCREATE VIEW v AS SELECT 'ab' name, 1234 n UNION SELECT 'c', 5;\r\n"
    (tmp_path / "q.sql").write_text(text + "SELECT * FROM v;\r\n-- the end")
    printed = stethos("sql", "-f", "--file", "q.sql", STACKS).stdout
    assert printed == "name     n\nab    1234\nc        5\n"


@pytest.mark.parametrize(
    "query, told",
    [
        ("SELECT 1;\nSELECT functoin FROM samples", "SELECT functoin FROM samples\n +\\^"),
        ("SELECT functoin FROM samples", "(?s)no such column.*mean.*function"),
        ("SELECT * FROM sample", "(?s)no such table.*mean.*samples"),
        ("SELEC 1", "syntax error"),
        ("-- nothing", "the query is empty"),
        ("DELETE FROM samples", "may not be modified"),
        ("SELECT percentile(period, 101) FROM samples", "from 0 to 100"),
    ],
)
def test_a_wrong_query_is_refused(stethos, query, told):
    assert re.search(told, stethos("sql", "-f", "-i", STACKS, "--", query, status=FAILURE).stderr)


def test_script_s_refusal_points_here(stethos):
    assert "stethos sql" in stethos("script", "-s", "x.py", status=FAILURE).stderr
