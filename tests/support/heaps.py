"""Recording known_heap.c, and comparing a recording with what that counted itself."""

import os
import subprocess
from collections import Counter

from support.profiles import folded
from support.running import wait_for

EVENTS = ["heap-allocated", "heap-count", "heap-live"]  # in the order of the program's figures


def known_heap(build, *flags):
    return build("known_heap.c", "-O2", "-g", "-pthread", "-fno-builtin", *flags)


def stacks(stethos, event, *options):
    """The weight of each stack, from the root, without its thread."""
    result = stethos("collapse", "-e", event, "--no-inline", *options, status=None)
    assert result.returncode == 0 or "no samples" in result.stderr, result.stderr
    weights = Counter()
    for stack, weight in folded(result.stdout).items():
        weights[stack[1:]] += weight
    return weights


def by_leaf(stethos, event, *options):
    weights = Counter()
    for stack, weight in stacks(stethos, event, *options).items():
        weights[stack[-1]] += weight
    return weights


def own_counts(output):
    """For each function: the bytes and blocks that it allocated, and the bytes that it holds."""
    rows = [line.split() for line in output.splitlines()]
    return {row[0]: [int(each) for each in row[1:]] for row in rows if len(row) == 4}


def assert_counts_match(stethos, output):
    truth = own_counts(output)
    assert truth
    recorded = [by_leaf(stethos, event) for event in EVENTS]
    assert {name: [each[name] for each in recorded] for name in truth} == truth


class Puppet:
    """A running known_heap that acts on request, alone or under another command."""

    def __init__(self, runner, *words):
        self.process = runner.start(*words, stdin=subprocess.PIPE)
        self.acts = 0

    @property
    def output(self):
        return self.process.so_far("stdout").decode()

    def act(self, *words):
        os.write(self.process.stdin.fileno(), "".join(f"{word}\n" for word in words).encode())
        self.acts += len(words)
        wait_for(lambda: self.output.count("done\n") == self.acts)

    def finish(self, **options):
        return self.process.finish(input=b"", **options)
