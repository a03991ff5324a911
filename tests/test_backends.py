"""Pyroscope and OTLP, against mocks, and what all back ends share: URLs, TLS, secrets, faults."""

import base64
import collections
import gzip
import json
import re
import signal
import ssl
import time

import pytest

from support import ROOT
from support.backends import HANG, SERVICE, Agent, Mock, Pyroscope
from support.running import wait_for
from support.runtimes import runtime
from support.stores import KERNEL, PERIOD, PYTHON, SECOND, SLEEPING, Segment, row
from tools.clickhouse import port_of, reserve_port

pytestmark = [pytest.mark.sampled]

TOKEN = "glc_s3cr3t"


def recent(path):
    return Segment(path, (int(time.time()) - 60) * SECOND)


@pytest.fixture
def store(tmp_path):
    script = [("<module>", "job.py", PYTHON, 0), ("read", "[kernel.kallsyms]", KERNEL, 0)]
    recent(tmp_path / "store").add(
        row("main;serve;parse", 30, region="eu"),
        row(["main", ("", "libz.so.1", 0, 0)], 20, 1_000_003, region="eu", thread="packer"),
        row("main;serve;wait", 2, 9 * SECOND, event=SLEEPING, region="eu"),
        row(script, 7, service="batch", process="python3", pid=12),
    )
    return tmp_path / "store"


EXPECTED = {
    ("api", "cpu", "main;serve;parse"): 30 * PERIOD,
    ("api", "cpu", "main;[libz.so.1]"): 1_000_003,
    ("api", "off_cpu", "main;serve;wait"): 9 * SECOND,
    ("batch", "cpu", "<module>;read"): 7 * PERIOD,
}


@pytest.fixture
def pyroscope():
    with Pyroscope() as mock:
        yield mock


@pytest.fixture
def collector():
    with Mock() as mock:
        mock.url = f"otlp+http://{mock.address}"
        yield mock


@pytest.fixture
def service(run, build):
    return run.start(build(SERVICE, "-O1"))


# ---- Pyroscope


def read_by_pprof(run, series):
    """{(service, type, stack): value}, as Go's pprof reads it."""
    (run.directory / "one.pb.gz").write_bytes(series.pprof)
    text = run(runtime("go"), "tool", "pprof", "-raw", "-symbolize=none", "one.pb.gz").stdout
    names = dict(re.findall(r"^ +(\d+): 0x0 M=\d+ (\S+) ", text, re.M))
    (kind,) = re.findall(r"^samples/count (\w+)/nanoseconds", text, re.M)
    assert f"PeriodType: {kind} nanoseconds" in text
    assert series.labels["__name__"] == f"process_{kind}"
    return {
        (series.labels["service_name"], kind, ";".join(names[id] for id in ids.split()[::-1])): int(
            value
        )
        for value, ids in re.findall(r"^ +\d+ +(\d+): ([\d ]+)$", text, re.M)
    }


def test_pyroscope_gets_a_pprof_for_each_series(stethos, run, pyroscope, store):
    url = f"{pyroscope.url}/behind/a/proxy/?tenant=team%20a"
    stethos("export", "-i", store, "--to", url, env={"STETHOS_PYROSCOPE_TOKEN": TOKEN})
    (request,) = pyroscope.requests
    assert request.path == "/behind/a/proxy/push.v1.PusherService/Push"
    assert request.headers["X-Scope-OrgID"] == "team a"
    assert request.headers["Authorization"] == f"Bearer {TOKEN}"
    found = [read_by_pprof(run, each) for each in pyroscope.series]
    assert {key: value for each in found for key, value in each.items()} == EXPECTED
    assert {each.labels.get("region") for each in pyroscope.series} == {"eu", None}


def test_pyroscopes_limits_are_kept_and_no_weight_is_lost(stethos, run, pyroscope, tmp_path):
    labels = {f"key{number}": "é\udcff" * 600 for number in range(20)}
    rows = [row(f"main;f{number % 200};g{number // 200}", 1) for number in range(17000)]
    rows += [row(f"main;{number}{'x' * 70000}", 1, service="long") for number in range(70)]
    rows += [row([f"{depth}{'y' * 50000}" for depth in range(60)], 1, service="heavy")]
    rows += [row([f"d{depth}" for depth in range(1500)], 1, service="deep", **labels)]
    rows += [row([f"d{depth}" for depth in range(1000)], 2, service="deep", **labels)]
    rows += [row("main", 1, service="", service_name="own"), row("main", 1, service="")]
    recent(tmp_path / "store").add(*rows)
    pyroscope.faults = [None, (429, b"slow down")]  # the first request must not be made again
    stethos("export", "-i", "store", "--to", pyroscope.url)
    assert pyroscope.total() == (17076, 17076 * PERIOD)
    (deep,) = (each for each in pyroscope.series if each.labels["service_name"] == "deep")
    assert {key[2]: value for key, value in read_by_pprof(run, deep).items()} == {
        ";".join(["[truncated]", *(f"d{depth}" for depth in range(501, 1500))]): PERIOD,
        ";".join(f"d{depth}" for depth in range(1000)): 2 * PERIOD,
    }


def test_what_pyroscope_finds_too_old_is_explained(stethos, pyroscope, tmp_path):
    Segment(tmp_path / "store").add(row("main", 1))
    said = stethos("export", "-i", "store", "--to", pyroscope.url, status=1).stderr
    assert "ingestion window" in said and "reject_older_than" in said
    assert len(pyroscope.requests) == 1


# ---- OTLP


def is_zero(entry):
    return not any(value not in (0, "0", "", []) for value in entry.values())


def read_by_otlp(run, request):
    """[(resource, type, stack, attributes of the sample and its leaf, value)]"""
    assert request.path == "/v1development/profiles"
    assert request.headers["Content-Type"] == "application/x-protobuf"
    assert request.headers["Content-Encoding"] == "gzip"
    body = gzip.decompress(request.body)
    assert len(body) <= 4 << 20
    decoder = ROOT / "tests/support/otlp_to_json.py"
    message = json.loads(run(runtime("otlp-python"), "-P", decoder, input=body).stdout)
    tables = message["dictionary"]
    text = tables.pop("string_table")
    assert text[0] == "" and len(set(text)) == len(text)
    for table in tables.values():
        assert is_zero(table[0]) and len(set(map(json.dumps, table))) == len(table)

    def attributes(owner):
        pairs = [tables["attribute_table"][at] for at in owner["attribute_indices"]]
        return {text[each["key_strindex"]]: [*each["value"].values()][0] for each in pairs}

    def name(location):
        function = tables["function_table"][location["lines"][0]["function_index"]]
        return text[function["name_strindex"]]

    found = []
    for each in message["resource_profiles"]:
        resource = {a["key"]: a["value"]["string_value"] for a in each["resource"]["attributes"]}
        (scope,) = each["scope_profiles"]
        (profile,) = scope["profiles"]
        assert scope["scope"]["name"] == "stethos"
        assert len(base64.b64decode(profile["profile_id"])) == 16
        assert 0 < time.time() - int(profile["time_unix_nano"]) / 1e9 < 3600
        assert text[profile["sample_type"]["unit_strindex"]] == "nanoseconds"
        kind = text[profile["sample_type"]["type_strindex"]]
        for sample in profile["samples"]:
            indices = tables["stack_table"][sample["stack_index"]]["location_indices"]
            locations = [tables["location_table"][at] for at in indices]
            stack = ";".join(map(name, reversed(locations)))
            facts = attributes(sample) | attributes(locations[0])
            found.append((resource, kind, stack, facts, *map(int, sample["values"])))
    return found


def test_otlp_is_read_by_the_official_definitions(stethos, run, collector, store):
    stethos("export", "-i", store, "--to", collector.url)
    (request,) = collector.requests
    assert "Authorization" not in request.headers
    found = read_by_otlp(run, request)
    assert {(each[0]["service.name"], *each[1:3]): each[4] for each in found} == EXPECTED
    resource, _, _, facts, _ = next(each for each in found if each[2] == "<module>;read")
    assert resource == {
        "host.name": "web1",
        "process.executable.name": "python3",
        "service.name": "batch",
    }
    assert facts == {"thread.name": "python3", "process.pid": "12", "profile.frame.type": "kernel"}


def test_a_large_profile_goes_to_otlp_in_parts(stethos, run, collector, tmp_path):
    rows = [row(f"main;{number}\udcff{'x' * 60000}", 1) for number in range(80)]
    recent(tmp_path / "store").add(*rows)
    stethos("export", "-i", "store", "--to", f"{collector.url}/v1development/profiles")
    assert len(collector.requests) == 2
    values = [each[4] for request in collector.requests for each in read_by_otlp(run, request)]
    assert values == [PERIOD] * 80


def test_otlps_partial_success_is_not_tried_again(stethos, collector, store):
    collector.outage = (200, b"\x0a\x0a\x08\x02\x12\x06no\x1bway")
    said = stethos("export", "-i", store, "--to", collector.url, status=1).stderr
    assert "rejected 2" in said and "no\\x1bway" in said and len(collector.requests) == 1
    collector.outage = (200, b"<html>It works!</html>")
    assert "not OTLP" in stethos("export", "-i", store, "--to", collector.url, status=1).stderr


# ---- URLs, TLS and secrets


@pytest.mark.parametrize(
    "url, cause",
    [
        ("http://HOST/hush", "names no back end"),
        ("pyroscope://HOST", "names no back end"),
        ("clickhouse://HOST", "name of a database"),
        ("clickhouse://HOST/a`b", "name of a database"),
        ("clickhouse://me:hush@HOST/a", "may not hold a secret"),
        ("clickhouse://me%3Ahush@HOST/a", "may not hold a secret"),
        ("clickhouse://me:hush/@HOST/a", "port is not a number"),
        ("clickhouse://HOST/a?password=hush", "STETHOS_CLICKHOUSE_PASSWORD"),
        ("clickhouse://HOST/a?pass=hush", "unknown setting 'pass'"),
        ("clickhouse://HOST/a?hush", "not KEY=VALUE"),
        ("clickhouse://HOST/a?retention=30", "from 1d to 3650d"),
        ("clickhouse://HOST,HOST/a", "names no cluster"),
        ("clickhouse://HOST/a?password_file=absent", "cannot read the secret in absent"),
        ("clickhouse://HOST/a?ca_file=absent", "does not ask for TLS"),
        ("clickhouse+https://HOST/a?ca_file=absent", "cannot read the certificates"),
        ("otlp+http://HOST?retention=1d", "unknown setting 'retention'"),
        ("otlp+http://HOST,HOST", "several hosts"),
        ("otlp+http://HOST/a b", "must be written as %NN"),
        ("otlp+http://HOST999999", "port is not a number"),
        ("pyroscope+http://HOST?tenant=a%0D%0AX-Evil:hush", "control character"),
        ("pyroscope+http://HOST?token=hush", "token_file"),
    ],
)
def test_a_bad_url_is_refused_and_not_quoted(stethos, collector, store, url, cause):
    url = url.replace("HOST", collector.address)
    runs = [["export", "-i", store, "--to", url]]
    runs += [["report", "-i", url]] if url.startswith("clickhouse") and "," not in url else []
    for words in runs:
        result = stethos(*words, status=None)
        assert result.returncode and cause in result.stderr and "hush" not in result.stderr
    assert not collector.requests


def test_options_that_would_do_nothing_are_refused(stethos, collector, store, tmp_path):
    to = ["--to", collector.url]
    for words, cause in [
        (["export", "-i", store, *to, "--format", "pprof"], "takes no --format"),
        (["export", "-i", store, "--format", "pprof", "--label", "a=b"], "need --to"),
        (["export", "-i", store, *to, *to], "given twice"),
        (["export", "-i", store, *to, "--label", "a=b"], "as they are"),
        (["export", "-i", store, *to, "--comms", "app"], "as they are"),
        (["flame", "-i", collector.url], "only sends to such servers"),
        (["agent", *to, "--store-age", "1d", "--", "true"], "need --store"),
        (["agent", "--store", "s", "--spool", "s", "--", "true"], "needs --to"),
    ]:
        result = stethos(*words, status=None)
        assert result.returncode and cause in result.stderr
    recent(tmp_path / "lines").add(row("main", 1, cmdline="app --key hush"))
    assert "add --cmdlines" in stethos("export", "-i", "lines", *to, status=1).stderr
    assert not collector.requests


def test_certificates_are_verified(stethos, run, store, tmp_path):
    def server(name, address):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
        subject = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{address}"]
        run(runtime("openssl"), "req", "-x509", *key, *subject, "-keyout", "key", "-out", name)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tmp_path / name, tmp_path / "key")
        return Pyroscope(context)

    def export(url, status):
        return stethos("export", "-i", store, "--to", url, status=status).stderr

    with server("right", "127.0.0.1") as right, server("misnamed", "127.0.0.2") as misnamed:
        assert re.search("not trusted.*ca_file", export(right.url, 1), re.S)
        assert "not trusted" in export(f"{right.url}?ca_file=misnamed", 1)
        assert "not trusted" in export(f"{misnamed.url}?ca_file=misnamed", 1)
        assert not right.requests and not misnamed.requests
        export(f"{right.url}?ca_file=right", 0)
        assert right.total()[0] == 59


def test_a_secret_reaches_no_log_redirect_or_proxy(stethos, pyroscope, store, tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    url = pyroscope.url.replace("//", "//1234@") + "?token_file=token"
    basic = base64.b64encode(f"1234:{TOKEN}".encode()).decode()
    with Mock() as elsewhere:
        address = f"http://{elsewhere.address}/"
        proxies = {name: address for name in ("http_proxy", "ALL_PROXY")}
        for pyroscope.outage, cause in [
            ((307, b"", ("Location", address)), "Redirects are not followed"),
            ((401, f"bad {TOKEN} in Basic {basic}".encode()), "bad [secret] in Basic [secret]"),
            ((403, b"x" * 395 + TOKEN.encode()), "x[secret]"),
        ]:
            said = stethos("export", "-v", "-i", store, "--to", url, env=proxies, status=1).stderr
            assert cause in said and TOKEN[:5] not in said and basic not in said
        assert not elsewhere.requests
    assert [each.headers["Authorization"] for each in pyroscope.requests] == [f"Basic {basic}"] * 3
    (tmp_path / "token").write_text(f"{TOKEN}\nX-Evil: 1\n")
    assert "not one line" in stethos("export", "-i", store, "--to", url, status=1).stderr


@pytest.mark.parametrize("scheme", ["clickhous", "ClickHouse", "https", "clickhouse+tcp"])
def test_an_input_with_an_unknown_scheme_is_not_shown(stethos, scheme):
    url = f"{scheme}://me:{TOKEN}@db/stethos"
    for words in (["report", "-i"], ["flame"], ["explain", "-i"], ["archive"], ["diff", url]):
        said = stethos(*words, url, status=1).stderr
        assert "names no back end" in said and TOKEN not in said
    assert "cannot open a URL" in stethos("stat", "report", "-i", url, status=None).stderr


def test_libcurl_is_loaded_only_when_needed(stethos, collector, store):
    def loads(*words):
        return "libcurl" in stethos(*words, env={"LD_DEBUG": "files"}).stderr

    assert not loads("report", "-i", store)
    assert not loads("agent", "--store", "other", "--", "true")
    assert loads("export", "-i", store, "--to", collector.url)


# ---- Faults


@pytest.mark.thorough
def test_export_tries_again_and_serves_the_other_servers(stethos, pyroscope, store):
    pyroscope.faults = [(500, b"")]
    with reserve_port() as closed:
        down = f"otlp+http://127.0.0.1:{port_of(closed)}"
        said = stethos("export", "-i", store, "--to", down, "--to", pyroscope.url, status=1).stderr
    assert f"cannot send to {down}" in said and f"sent 59 samples to {pyroscope.url}" in said
    assert pyroscope.total()[0] == 59


def test_sampling_goes_on_through_an_outage(stethos, pyroscope, collector, service, tmp_path):
    (tmp_path / "token").write_text("old")
    pyroscope.faults = [(500, b"oops"), (503, b""), (429, b"", ("Retry-After", 3))]
    collector.faults = [HANG]
    urls = ["--to", f"{pyroscope.url}?token_file=token", "--to", f"{collector.url}?timeout=3s"]
    agent = Agent(stethos, service, *urls, env={"XDG_STATE_HOME": tmp_path})
    wait_for(lambda: pyroscope.requests and collector.requests)
    (tmp_path / "next").write_text(TOKEN)
    (tmp_path / "next").replace(tmp_path / "token")
    wait_for(lambda: len(pyroscope.taken) > 10 and len(collector.taken) > 10)
    said = agent.stop().stderr

    assert pyroscope.total() == agent.total()
    busy = sum(samples > 0 for samples, _ in agent.profiles())
    assert len({each.body for each in collector.taken}) == busy
    assert collector.requests[0].body == collector.requests[1].body
    times = [each.time for each in pyroscope.requests]
    pauses = [later - earlier for earlier, later in zip(times, times[1:])]
    assert pauses[0] >= 0.25 and pauses[1] >= 0.5 and pauses[2] >= 3
    assert pyroscope.requests[-1].headers["Authorization"] == f"Bearer {TOKEN}"
    assert "HTTP 500: oops" in said and "did not answer in time" in said
    assert said.count("it answers again") == 2 and TOKEN not in said
    assert [path.name for path in (tmp_path / "stethos").iterdir()] == ["spool"]
    assert not any("cmdline" in each.labels for each in pyroscope.series)


def test_what_is_left_at_the_end_is_sent_by_the_next_agent(stethos, pyroscope, service, tmp_path):
    options = ["--to", pyroscope.url, "--spool", "spool"]
    pyroscope.outage = (503, b"")
    agents = [Agent(stethos, service, *options, f"--label=run={run}") for run in range(2)]
    for agent in agents:
        agent.hand_over(2)
    for agent in agents:
        assert "The next agent with this URL will send" in agent.stop(status=1).stderr
    modes = collections.Counter(path.stat().st_mode & 0o777 for path in tmp_path.glob("spool/*/*"))
    assert list(modes) == [0o600]
    pyroscope.outage = None
    agents.append(Agent(stethos, service, *options))
    agents[-1].hand_over(1)
    agents[-1].stop()
    assert pyroscope.total() == tuple(map(sum, zip(*(each.total() for each in agents))))


def test_a_profile_that_is_refused_does_not_hold_up_the_rest(stethos, pyroscope, service):
    pyroscope.faults = [(400, b"not like that")]
    agent = Agent(stethos, service, "--to", pyroscope.url, "--spool", "spool")
    agent.hand_over(3)
    said = agent.stop(status=1).stderr
    assert "not like that" in said and "refused 1 profile" in said
    first = next(samples for samples, _ in agent.profiles() if samples)
    assert pyroscope.total()[0] == agent.total()[0] - first


def test_profiles_wait_in_memory_if_the_spool_cannot_be_written(
    stethos, pyroscope, service, tmp_path
):
    pyroscope.outage = (503, b"")
    service.send_signal(signal.SIGSTOP)
    agent = Agent(stethos, service, "--to", pyroscope.url, "--spool", "spool")
    wait_for(agent.profiles)
    next((tmp_path / "spool").iterdir()).rmdir()
    service.send_signal(signal.SIGCONT)
    agent.hand_over(3)
    pyroscope.outage = None
    assert "wait in memory" in agent.stop().stderr
    assert pyroscope.total() == agent.total()


def test_a_spool_that_others_may_write_is_refused(stethos, collector, tmp_path):
    words = ["agent", "--to", collector.url, "--spool", "spool", "--", "true"]
    stethos(*words)
    (own,) = (tmp_path / "spool").iterdir()
    own.chmod(0o777)
    assert "another user may write there" in stethos(*words, status=1).stderr
    own.rmdir()
    own.symlink_to(tmp_path)
    assert "cannot keep a spool" in stethos(*words, status=1).stderr
