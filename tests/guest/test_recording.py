"""record on real kernels: the whole system, other users, hidden names, a full disk and a PMU."""

import json
import re

import pytest

from support.counting import CALLER, GETPPID
from support.profiles import (
    folded,
    names,
    quality,
    sample_count,
    sampled,
    samples,
    self_shares,
    share,
)

pytestmark = pytest.mark.sampled

SYSCTL = "/proc/sys/kernel"
LISTENER = r"""
#include <netinet/in.h>
int main() {
    struct sockaddr_in here = {AF_INET, 0, {htonl(INADDR_ANY)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    return bind(fd, (void *)&here, sizeof here) || listen(fd, 1);
}"""


def build_split(guest):
    return guest.build("known_split.c", "-O2", "-fomit-frame-pointer")


def test_other_processes_are_sampled_on_the_chosen_cpu(oldest_guest):
    split = build_split(oldest_guest)
    oldest_guest(
        f"""for mask in 1 2; do
            mkfifo go$mask done$mask
            (read -r _ <go$mask; taskset $mask {split} 60; echo >done$mask) &
        done
        stethos record -g -C 1 -F 200 -- sh -c \
            'echo >go1; echo >go2; cat done1 done2; taskset 2 {split} 60'"""
    )
    inside = [each for each in samples(oldest_guest.stethos()) if "work" in names(each)]
    assert {(each["cpu"], names(each)[-1]) for each in inside} == {(1, "_start")}
    assert len({each["pid"] for each in inside}) == 2


def test_a_system_wide_tracepoint_has_fields_and_whole_stacks(guest):
    listener = guest.build(LISTENER, "-O2", name="listener")
    guest(f"stethos record -ae sock:inet_sock_set_state --call-graph dwarf -- {listener}")
    first = samples(guest.stethos())[0]
    assert {"inet_listen", "main"} <= set(names(first)) and names(first)[-1] == "_start"
    said = guest("stethos report; stethos script").stdout
    assert "[k] inet_listen" in said and "family=AF_INET protocol=IPPROTO_TCP" in said


def test_a_cgroup_is_recorded_alone(newest_guest):
    newest_guest.build(CALLER, name="caller")
    newest_guest(
        f"""echo +pids >/sys/fs/cgroup/cgroup.subtree_control
        mkdir -p /sys/fs/cgroup/chosen
        stethos record -e {GETPPID} -G chosen -- sh -c \
            './caller 50; echo $$ >/sys/fs/cgroup/chosen/cgroup.procs; exec ./caller 7'"""
    )
    assert sample_count(newest_guest("stethos report --stats")) == 7


def test_a_user_gets_whole_user_stacks_and_one_hint(guest):
    split = build_split(guest)
    said = guest(f"stethos record -g -F 500 {split} 50", unprivileged=True).stderr
    assert said.count("perf_event_paranoid=1") == 1
    assert share(folded(guest("stethos collapse", unprivileged=True).stdout), "main") > 50
    said = guest("stethos record -a true", unprivileged=True, status=1).stderr
    assert "perf_event_paranoid=0" in said
    guest(f"echo 3 >{SYSCTL}/perf_event_paranoid")
    said = guest("stethos record true", unprivileged=True, status=1).stderr
    assert "perf_event_paranoid=2" in said


@pytest.mark.parametrize("level", [1, 2])
def test_a_hidden_kernel_is_one_labelled_frame(newest_guest, level):
    newest_guest(f"echo 1 >{SYSCTL}/perf_event_paranoid; echo {level} >{SYSCTL}/kptr_restrict")
    work = "dd if=/dev/urandom of=/dev/null bs=1M count=8"
    said = newest_guest(f"stethos record -g -F 500 {work}", unprivileged=True).stderr
    assert said.count("kptr_restrict=") == 1
    stacks = folded(newest_guest("stethos collapse", unprivileged=True).stdout)
    ((hottest, _),) = sampled(stacks).most_common(1)
    assert "kernel" in hottest[-1] and "read" in hottest[-2]


def test_a_full_disk_keeps_what_was_written(oldest_guest):
    split = oldest_guest.build("known_split.c", "-O2")
    said = oldest_guest(
        f"""mkdir small; mount -t tmpfs -o size=64k none small
        trap 'cp small/perf.data .; umount small' EXIT
        stethos record -g -F 1000 --no-compress -o small/perf.data {split} 1000000""",
        status=1,
    ).stderr
    assert "space" in said and "can be read" in said
    assert quality(oldest_guest.stethos())["cut_short"]
    assert "sixty" in self_shares(oldest_guest.stethos(), "symbol")


def test_cycles_are_sampled_and_unwound_on_a_pmu(arm_guest):
    split = build_split(arm_guest)
    # With a shorter period, the emulator takes so long over a sample that the kernel throttles.
    arm_guest(f"stethos record -g -c 999983 {split} 100 3")
    assert re.match("cycles", arm_guest("stethos evlist").stdout)
    stacks = folded(arm_guest("stethos collapse").stdout)
    assert share(stacks, "_start") > 99 and share(stacks, "sixty") == pytest.approx(60, abs=8)
    assert {stack.count("descend") for stack in stacks if "work" in stack} == {3}
    count = json.loads(arm_guest("stethos report --json -g none").stdout)["quality"]["samples"]
    assert sample_count(arm_guest("perf report --stats")) == count


def test_missing_branch_hardware_is_named(arm_guest):
    for option in ("-b", "--call-graph lbr"):
        assert "branch" in arm_guest(f"stethos record {option} true", status=1).stderr


def test_a_cpu_may_go_and_come_back(newest_guest):
    split, online = build_split(newest_guest), "/sys/devices/system/cpu/cpu1/online"
    newest_guest(
        f"""trap 'echo 1 >{online}' EXIT
        stethos record -ag -F 200 -- sh -c 'echo 0 >{online}; {split} 20; echo 1 >{online}'"""
    )
    assert "sixty" in self_shares(newest_guest.stethos(), "symbol")
