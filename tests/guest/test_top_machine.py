"""top on a whole machine."""

import re


def test_top_watches_every_cpu(x86_guest):
    program = x86_guest.build("known_split.c", "-O2")
    result = x86_guest(
        f"""while :; do {program} 20; done &
        stethos top -F 500 -d 1 --iterations 2 -s comm,dso,sym"""
    )
    assert re.search(r"% kernel, \d+ CPU", result.stdout)
    assert re.search(r"known_split\S* +\[\.\] sixty", result.stdout)
    refused = x86_guest("stethos top --iterations 1", unprivileged=True, status=1)
    assert "perf_event_paranoid" in refused.stderr
