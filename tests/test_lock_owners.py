"""lock contention --lock-owner and --lock-cgroup, on a kernel mutex whose owner is known."""

import json
import re

import pytest

# The threads share a file, whose position has a mutex. The owner keeps it through long reads, and
# the other thread takes it for a moment now and then.
OWNED = r"""
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>
static char room[8 << 20];
static int file;
static _Atomic int reads, seeks;
static void *own(void *unused) {
    prctl(PR_SET_NAME, "owner");
    dprintf(2, "owner %d\n", gettid());
    while (seeks < 20 && lseek(file, 0, SEEK_SET) == 0 && read(file, room, sizeof room) > 0)
        reads++;
    return 0;
}
int main(void) {
    pthread_t owner;
    file = open("shared", O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, sizeof room) || pthread_create(&owner, 0, own, 0)) return 1;
    for (; seeks < 20; seeks += reads > 0) {
        usleep(1000);
        lseek(file, 0, SEEK_CUR);
    }
    return pthread_join(owner, 0);
}"""


@pytest.mark.sampled
@pytest.mark.parametrize("prefix", ["", "unshare --pid --fork --mount-proc"], ids=["", "contained"])
def test_waits_are_put_down_to_the_owner(x86_guest, prefix):
    program = x86_guest.build(OWNED, "-pthread")
    result = x86_guest(f"{prefix} stethos lock contention -o -Y mutex --json {program}")
    rows = {row["comm"]: row for row in json.loads(result.stdout)["rows"]}
    assert rows["owner"]["tid"] == int(re.search(r"owner (\d+)", result.stderr)[1])
    assert rows["owner"]["contended"] >= 5


@pytest.mark.sampled
def test_waits_are_put_down_to_their_cgroup(newest_guest):
    program = newest_guest.build(OWNED, "-pthread")
    printed = newest_guest(
        f"""mkdir -p /sys/fs/cgroup/seekers
        stethos lock contention -ab --lock-cgroup -Y mutex -- \
            sh -c 'echo $$ >/sys/fs/cgroup/seekers/cgroup.procs; {program}; sleep 0.3'
        rmdir /sys/fs/cgroup/seekers"""
    ).stdout
    heading, _, first, *_ = printed.splitlines()
    assert heading == " contended   total wait     max wait     avg wait   cgroup"
    assert first.split()[-1] == "/seekers" and int(first.split()[0]) >= 5


@pytest.mark.parametrize(
    "words, cause",
    [
        ("-o", "does not say who owned"),
        ("-o --user true", "-o excludes"),
        ("--lock-cgroup -t", "--lock-cgroup excludes"),
    ],
)
def test_what_cannot_be_shown(stethos, words, cause):
    assert cause in stethos("lock", "contention", *words.split(), status=129).stderr
