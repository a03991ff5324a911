"""Reading what stat prints, and workloads whose counts are known."""

import json
import re

# Calls getppid as often as each argument says; an argument that starts with a letter is a command
# for --control instead, sent to the FIFO ctl and acknowledged on ack.
CALLER = r"""
#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        char ack[5];
        if (isalpha(*argv[i])) {
            dprintf(open("ctl", O_WRONLY), "%s\n", argv[i]);
            if (read(open("ack", O_RDONLY), ack, 5) != 5 || strcmp(ack, "ack\n")) return 1;
        }
        for (int n = atoi(argv[i]); n > 0; n--) getppid();
    }
}"""
GETPPID = "syscalls:sys_enter_getppid"


def rows(result):
    """The objects that `stat -j` printed."""
    return [json.loads(line) for line in result.stderr.splitlines() if line.startswith("{")]


def counts(result):
    """(event, count) for each line of `stat -x,`. A count that is no number stays text."""
    lines = [line.split(",") for line in result.stderr.splitlines() if line.count(",") >= 6]
    return [(line[2], line[0] if "<" in line[0] else float(line[0])) for line in lines]


def values(result):
    return [count for _, count in counts(result)]


def attrs(result):
    """The numbers in each attr that -vv printed, ours or perf's, without the retries."""
    aliases = {"{ bp_addr, config1 }": "config1", "{ bp_len, config2 }": "config2"}
    found = []
    for block in result.stderr.split("perf_event_attr")[1:]:
        fields = re.findall(r"^ +(\w+|\{.*\}) +(0x[0-9a-f]+|\d+)\b", block, re.M)
        attr = {"type": 0, "config": 0}
        attr |= {aliases.get(name, name): int(number, 0) for name, number in fields}
        if not found or any(attr[key] != found[-1][key] for key in ("type", "config")):
            found.append(attr)
    return found
