"""Stand-ins for back ends, and running agents. Every server listens on a free port of 127.0.0.1."""

import collections
import contextlib
import gzip
import http.client
import http.server
import math
import re
import signal
import threading
import time

from support.running import wait_for

HANG, CUT = "never answers", "does the work, and then closes the connection"

# Busy a fifth of the time, in two functions.
SERVICE = r"""
#include <unistd.h>
static volatile long sink;
__attribute__((noinline)) void parse(void) { for (int i = 0; i < 300000; i++) sink++; }
__attribute__((noinline)) void reply(void) { for (int i = 0; i < 600000; i++) sink--; }
int main(void) { for (;;) { parse(); reply(); usleep(5000); } }"""

Request = collections.namedtuple("Request", "path headers body time")


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(self.path, self.headers, body, time.monotonic())
        self.server.requests.append(request)
        fault = self.server.fault(request)
        if fault is HANG:
            self.server.closing.wait()
        elif fault is CUT:
            self.server.answer(request)
        else:
            status, text, *headers = fault or self.server.answer(request)
            self.send_response(status)
            for header in [("Content-Length", len(text)), *headers]:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(text)

    def log_message(self, *arguments):
        pass


class Mock(http.server.ThreadingHTTPServer):
    """Keeps its requests. Each of `faults` serves for one, and after that `outage` for all.

    A fault is HANG, CUT, (status, body, header, ...) or None.
    """

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.address = f"127.0.0.1:{self.server_port}"
        self.requests, self.taken, self.faults, self.outage = [], [], [], None
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *problem):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def fault(self, request):
        return self.faults.pop(0) if self.faults else self.outage

    def answer(self, request):
        self.taken.append(request)
        return 200, b""


class Relay(Mock):
    """Stands before a ClickHouse. Its faults are for the inserts of profiles."""

    def __init__(self, server):
        super().__init__()
        self.upstream, self.answers = server, []
        self.size_max = None  # of any insert

    def fault(self, request):
        if "INSERT" in request.path and len(request.body) > (self.size_max or math.inf):
            return 413, b""
        return super().fault(request) if "profiles_v1" in request.path else None

    def answer(self, request):
        connection = http.client.HTTPConnection("127.0.0.1", self.upstream.port, timeout=60)
        with contextlib.closing(connection):
            try:
                connection.request("POST", request.path, request.body, dict(request.headers))
                response = connection.getresponse()
                text = response.read()
                self.answers.append(text)
                return response.status, text
            except (OSError, http.client.HTTPException):
                return 502, b"no upstream"


def varint(data, at):
    number = shift = 0
    while True:
        number, shift, at = number | (data[at] & 127) << shift, shift + 7, at + 1
        if data[at - 1] < 128:
            return number, at


def fields(data):
    """{number: [value]} of a protocol buffer."""
    found, at = collections.defaultdict(list), 0
    while at < len(data):
        tag, at = varint(data, at)
        value, at = varint(data, at)
        assert tag & 7 in (0, 2)
        if tag & 7 == 2:
            value, at = data[at : at + value], at + value
        found[tag >> 3].append(value)
    return found


def packed(data):
    numbers, at = [], 0
    while at < len(data):
        number, at = varint(data, at)
        numbers.append(number)
    return numbers


Series = collections.namedtuple("Series", "labels pprof values")


class Pyroscope(Mock):
    """Refuses what a server with the default limits would refuse, cut or take for a repeat."""

    def __init__(self, tls=None):
        super().__init__(tls)
        self.url = f"pyroscope+http{'s' if tls else ''}://{self.address}"
        self.series, self.seen = [], set()

    def answer(self, request):
        if not request.path.endswith("/push.v1.PusherService/Push"):
            return 404, b"page not found"
        try:
            assert request.headers["Content-Type"] == "application/proto"
            series = [self.checked(fields(each)) for each in fields(request.body)[1]]
            size = sum(len(gzip.decompress(each.pprof)) for each in series)
            assert size <= 2 << 20, "no request beyond ingestion_burst_size_mb is ever let in"
        except (AssertionError, UnicodeError) as problem:
            return 400, str(problem).encode()
        self.series += series
        return super().answer(request)

    def checked(self, series):
        pairs = [(pair[1][0].decode(), pair[2][0]) for pair in map(fields, series[1])]
        labels = {name: value.decode() for name, value in pairs}
        assert len(labels) == len(pairs) <= 30, "max_label_names_per_series"
        assert all(re.fullmatch(r"[a-zA-Z_]\w{0,1023}", name, re.A) for name in labels)
        assert all(len(value) <= 2048 for _, value in pairs), "max_label_value_length"
        assert re.fullmatch(r"[a-zA-Z_:][\w:]*", labels["__name__"], re.A)
        assert labels.get("service_name"), "service name is not provided"

        (pprof,) = (fields(sample)[1][0] for sample in series[2])
        plain = gzip.decompress(pprof)
        profile = fields(plain)
        samples = [fields(sample) for sample in profile[2]]
        assert len(plain) <= 4 << 20, "max_profile_size_bytes"
        assert len(samples) <= 16000, "max_profile_stacktrace_samples"
        assert all(len(packed(each[1][0])) <= 1000 for each in samples), "stacktrace_depth"
        assert all(len(text.decode().encode()) <= 65535 for text in profile[6]), "symbol_value"
        assert all(b"-" not in profile[6][fields(each)[1][0]] for each in profile[1])
        assert -600 < time.time() - profile[9][0] / 1e9 < 3600, "outside of ingestion window"
        identity = (*sorted(pairs), profile[9][0] // 10**6)
        assert identity not in self.seen, "the same series and millisecond"
        self.seen.add(identity)
        return Series(labels, pprof, [packed(each[2][0]) for each in samples])

    def total(self):
        """(samples, nanoseconds)"""
        values = [value for each in self.series for value in each.values]
        return sum(value[0] for value in values), sum(value[1] for value in values)


class Agent:
    """An agent that profiles a process, and says what it hands over."""

    def __init__(self, stethos, target, *options, **how):
        self.target = target
        options = ["-v", "-F", 499, "--interval", "100ms", "-p", target.pid, *options]
        self.process = stethos.start("agent", *options, **how)

    def said(self):
        return self.process.so_far("stderr").decode(errors="replace")

    def profiles(self):
        found = re.findall(r"^profile \d+: (\d+) samples, (\d+) ns$", self.said(), re.M)
        return [(int(samples), int(period)) for samples, period in found]

    def total(self):
        """(samples, nanoseconds)"""
        profiles = self.profiles()
        return sum(each[0] for each in profiles), sum(each[1] for each in profiles)

    def busy_profiles(self):
        assert self.process.poll() is None, self.said()
        return sum(samples > 0 for samples, _ in self.profiles())

    def hand_over(self, count):
        """Waits for so many more profiles that have samples."""
        wanted = self.busy_profiles() + count
        wait_for(lambda: self.busy_profiles() >= wanted)

    def stop(self, status=0):
        self.process.send_signal(signal.SIGTERM)
        return self.process.finish(status)

    def kill(self):
        """At a time when it has said all that it has handed over, and nothing is being sampled."""
        self.target.send_signal(signal.SIGSTOP)
        known = len(self.profiles())
        wait_for(lambda: self.profiles()[known:][-2:] == [(0, 0)] * 2)
        self.process.end()
        self.target.send_signal(signal.SIGCONT)
