"""Counting the calls of workloads/forking_server.c with each command."""

import json

SERVER = ("forking_server.c", "-O1", "-g", "-pthread")
PROBE = "uprobe:./server:hit"

# How to start each command, what prints its results afterwards, and how to read the count there.
WAYS = {
    "stat": (f"stat -x, -o out -e {PROBE}", "grep hit out", lambda text: int(text.split(",")[0])),
    "record": (
        f"record -q -o out -e {PROBE}",
        "stethos script -i out -F ip,sym",
        lambda text: text.split().count("hit"),
    ),
    "latency": (
        "latency --json -o out -x ./server hit",
        "cat out",
        lambda text: sum(group["count"] for group in json.loads(text)["groups"]),
    ),
    "trace": (
        f"trace -o out --no-syscalls -e {PROBE}",
        "cat out",
        lambda text: text.count(":hit("),
    ),
    "syscalls": ("trace -o out -e getsid", "cat out", lambda text: text.count(" getsid(pid")),
}


def script(way, mode, target=None):
    """For sh. It prints what the server does, a line `==`, and the results."""
    command, show, _ = WAYS[way]
    if not target:
        return f"stethos {command} -- ./server {mode}; echo ==; {show}"
    # The command beside a target starts once all is attached. The pipe ends when the server does.
    return f"""
        rm -f ready gate alive; mkfifo alive
        ./server {mode} 9<>alive & server=$!
        exec 8<alive
        until [ -e ready ]; do sleep 0.01; done
        stethos {command} {target} $server -- sh -c 'touch gate; cat <&8'
        wait; echo ==; {show}
    """


def counted(way, output):
    """What the server printed, and the count."""
    said, results = output.split("==\n")
    return said, WAYS[way][2](results)
