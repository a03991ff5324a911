"""Reading what report, script and collapse print, ours or perf's."""

import collections
import dataclasses
import json
import re

NOT_SAMPLED = "[not sampled]"

# Spins on each of its arguments' milliseconds of CPU time, in a thread named after the argument.
THREADS = r"""
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
static volatile long sink;
static void *spin(void *word) {
    pthread_setname_np(pthread_self(), strchr(word, '=') + 1);
    struct timespec used;
    do {
        for (int i = 0; i < 100000; i++) sink++;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    } while (used.tv_sec * 1000 + used.tv_nsec / 1000000 < atoi(word));
    return 0;
}
int main(int argc, char **argv) {
    pthread_t threads[16];
    for (int i = 1; i < argc; i++) pthread_create(&threads[i], 0, spin, argv[i]);
    for (int i = 1; i < argc; i++) pthread_join(threads[i], 0);
}"""


def report(stethos, *options, **how):
    return json.loads(stethos("report", "--json", *options, **how).stdout)


def quality(stethos, *options):
    return report(stethos, "-g", "none", "--sort", "comm", *options)["quality"]


def self_shares(stethos, key, *options):
    """{name: per cent} of the first event."""
    event = report(stethos, "--no-children", "--no-inline", "-g", "none", "-s", key, *options)
    return {row[key]: row["self"]["percent"] for row in event["events"][0]["rows"]}


def samples(stethos, *options):
    return [json.loads(line) for line in stethos("script", "--json", *options).stdout.splitlines()]


def names(sample):
    """A sample's functions, innermost first."""
    return [frame["symbol"] for frame in sample["stack"]]


def folded(text):
    """{(root, ..., leaf): weight}"""
    stacks = collections.Counter()
    for line in text.splitlines():
        stack, weight = line.rsplit(" ", 1)
        stacks[tuple(stack.split(";"))] += int(weight)
    return stacks


def sampled(stacks):
    """Without the entry for time that has no samples, which is most of it in an emulator."""
    return collections.Counter({s: w for s, w in stacks.items() if s[-1] != NOT_SAMPLED})


def share(stacks, function):
    """The percentage of the sampled weight that is on stacks with this function."""
    return shown_share(sampled(stacks), function)


def shown_share(stacks, function):
    """The same of all the weight, as the views show it."""
    return (
        100 * sum(weight for stack, weight in stacks.items() if function in stack) / stacks.total()
    )


def sample_count(result):
    """From `report --stats`."""
    found = re.search(r"SAMPLE events: +(\d+)", result.stdout)
    return int(found[1]) if found else 0


def table(result):
    """The lines without comments, spacing or empty IPC columns, which differ between perfs."""
    lines = [" ".join(line.split()).removesuffix(" - -") for line in result.stdout.splitlines()]
    return [line for line in lines if line and not line.startswith("#")]


def script_lines(result):
    """Like table(), with only the last three digits of a frame's address.

    perf 6.1 shows an offset in the file there, and 6.12 the address in the process.
    """
    text = re.sub(r"^\t *[0-9a-f]*([0-9a-f]{3})\b", r"\1", result.stdout, flags=re.M)
    return table(dataclasses.replace(result, data=text.encode()))
