"""stat, list and doctor on real kernels: whole CPUs, other users, settings and a PMU."""

import json
import re
import statistics

import pytest

from support.counting import CALLER, GETPPID, counts, rows, values

CALLS = f"-e {GETPPID} --filter 'comm == \"caller\"'"
PARANOID = "/proc/sys/kernel/perf_event_paranoid"
ON_BOTH_CPUS = "sh -c 'taskset 1 ./caller 100; taskset 2 ./caller 23'"
# Two instructions a turn.
LOOP = """int main(void) {
    long n = 20000000;
    __asm__ volatile("1: subs %0, %0, 1; b.ne 1b" : "+r"(n) : : "cc");
}"""


def by(key, result):
    return {row[key]: float(row["counter-value"]) for row in rows(result)}


def doctor(guest, **how):
    result = guest("stethos doctor --json", status=None, **how)
    return {finding["topic"]: finding for finding in json.loads(result.stdout)}


def test_counts_are_kept_apart_by_cpu_and_summed_by_place(x86_guest):
    x86_guest.build(CALLER, name="caller")

    def stat(options):
        return x86_guest(f"stethos stat -j {options} {CALLS} -- {ON_BOTH_CPUS}")

    assert by("cpu", stat("-aA")) == {"0": 100, "1": 23}
    assert by("event", stat("-C 1")) == {GETPPID: 23}
    assert list(by("core", stat("-a --per-core")).values()) == [100, 23]
    for place in ("die", "socket", "node"):
        (row,) = rows(stat(f"-a --per-{place}"))
        assert (float(row["counter-value"]), row["aggregate-number"]) == (123, 2) and row[place]
    assert by("cache", stat("-a --per-cache")) == {"S0-D0-L3-ID0": 123}
    assert by("cache", stat("-a --per-cache=L1")) == {"S0-D0-L1-ID0": 100, "S0-D0-L1-ID1": 23}


@pytest.mark.slow
def test_places_are_named_as_perf_names_them(oldest_guest):
    oldest_guest.build(CALLER, name="caller")
    for option in ("-A", "--per-core", "--per-die", "--per-socket"):
        ours, theirs = (
            oldest_guest(f"{program} stat -a -x, {option} {CALLS} -- {ON_BOTH_CPUS}").stderr
            for program in ("stethos", "perf")
        )
        starts = [re.findall(r"^(.*),,syscalls", text, re.M) for text in (ours, theirs)]
        assert starts[0] == starts[1] != []


def test_a_recording_of_whole_cpus_can_be_split_later_by_either_program(oldest_guest):
    oldest_guest.build(CALLER, name="caller")
    for recorder, reader in (("stethos", "perf"), ("perf", "stethos")):
        oldest_guest(f"{recorder} stat record -o data -a {CALLS} -- {ON_BOTH_CPUS}")
        shown = oldest_guest(f"{reader} stat report -i data --per-core").stderr
        assert re.findall(r"S0-D0-C(\d) +1 +(\d+)", shown) == [("0", "100"), ("1", "23")]


def test_everything_is_counted_until_ctrl_c(oldest_guest):
    result = oldest_guest(
        """mkfifo ctl ack
        stethos stat --control fifo:ctl,ack -ae 'tcp:*,sock:*' &
        echo ping >ctl; head -c5 ack; nc 127.0.0.1 9 || true
        kill -INT $!; wait $!"""
    )
    assert "'system wide'" in result.stderr and "tcp:tcp_probe" in result.stderr
    assert int(re.search(r"(\d+) +sock:inet_sock_set_state", result.stderr)[1]) >= 2


def test_a_cgroup_counts_only_its_own(x86_guest):
    x86_guest.build(CALLER, name="caller")
    x86_guest("cd /sys/fs/cgroup; echo +pids >cgroup.subtree_control; mkdir -p web db")
    script = "./caller 1000; for each in web:30 db:4; do"
    script += (
        " echo $$ >/sys/fs/cgroup/${each%:*}/cgroup.procs; sleep 0.1; ./caller ${each#*:}; done"
    )
    result = x86_guest(f"stethos stat -j {CALLS} {CALLS} -G web,db -- sh -c '{script}'")
    assert by("cgroup", result) == {"web": 30, "db": 4}
    result = x86_guest(f"stethos stat -j {CALLS} --for-each-cgroup db,web -- sh -c '{script}'")
    assert by("cgroup", result) == {"web": 30, "db": 4}
    assert "Did you mean 'web'?" in x86_guest("stethos stat -G wbe true", status=1).stderr


def test_a_user_and_every_thread_can_be_followed(newest_guest):
    newest_guest.build(CALLER, name="caller")
    start = """rm -f go done; mkfifo -m 666 go done
        setpriv --reuid=4242 sh -c 'echo >done; read x <go; ./caller 77; echo >done' &
        read x <done"""
    release = "sh -c 'echo >go; read x <done; ./caller 5'"
    assert values(newest_guest(f"{start}\nstethos stat -x, -u 4242 {CALLS} -- {release}")) == [77]
    result = newest_guest(f"{start}\nstethos stat -j -a --per-thread {CALLS} -- {release}")
    assert list(by("thread", result).values()) == [77, 5]


def test_an_offline_cpu_is_left_out_or_refused(x86_guest):
    switch = "/sys/devices/system/cpu/cpu1/online"
    x86_guest(f"echo 0 >{switch}")
    try:
        assert list(by("cpu", x86_guest("stethos stat -j -aA -e cs true"))) == ["0"]
        assert "CPU 1 is offline" in x86_guest("stethos stat -C 0-1 true", status=1).stderr
    finally:
        x86_guest(f"echo 1 >{switch}")


def test_without_privileges_user_code_is_counted(guest):
    result = guest("stethos stat true", unprivileged=True)
    assert re.search(r"[1-9]\d* +page-faults:u", result.stderr)
    assert result.stderr.count("perf_event_paranoid=1") == 1
    assert "belongs to user 0" in guest("stethos stat -p 1 true", 1, unprivileged=True).stderr
    limited = guest("ulimit -n 12; stethos stat -e cs,cs,cs,cs,cs,cs,cs,cs,cs true", 1, True)
    assert "12 open files" in limited.stderr


@pytest.mark.parametrize(
    "options, topic", [("-e cs", "own programs"), ("-e cs:k", "kernel code"), ("-a", "whole CPUs")]
)
def test_a_refusal_gives_doctors_fix_which_is_the_smallest(oldest_guest, options, topic):
    command = f"stethos stat {options} true"
    oldest_guest(f"echo 3 >{PARANOID}")
    fix = doctor(oldest_guest, unprivileged=True)[topic]["fix"]
    assert fix in oldest_guest(command, status=1, unprivileged=True).stderr
    level = int(fix.split("=")[1])
    oldest_guest(f"echo {level + 1} >{PARANOID}")
    oldest_guest(command, status=1, unprivileged=True)
    oldest_guest(fix.removeprefix("sudo "))
    oldest_guest(command, unprivileged=True)
    assert doctor(oldest_guest, unprivileged=True)[topic]["ok"]


def test_doctors_fix_shows_the_kernels_names(newest_guest):
    def names_are_hidden():
        return newest_guest("head -1 /proc/kallsyms", unprivileged=True).stdout.startswith(
            "0" * 16 + " "
        )

    newest_guest("echo 2 >/proc/sys/kernel/kptr_restrict")
    assert names_are_hidden() and not doctor(newest_guest)["kernel names"]["ok"]
    newest_guest(
        doctor(newest_guest, unprivileged=True)["kernel names"]["fix"].replace("sudo ", "")
    )
    shown = newest_guest("grep ' _stext' /proc/kallsyms", unprivileged=True).stdout
    assert (
        shown.startswith("ffff") and doctor(newest_guest, unprivileged=True)["kernel names"]["ok"]
    )


def test_doctors_fix_opens_tracefs(oldest_guest):
    command = f"stethos stat -e {GETPPID} true"
    fix = doctor(oldest_guest, unprivileged=True)["tracefs"]["fix"]
    assert fix in oldest_guest(command, status=129, unprivileged=True).stderr
    assert "tracepoints are left out" in oldest_guest("stethos list", unprivileged=True).stderr
    try:
        oldest_guest(fix.removeprefix("sudo "))
        oldest_guest(command, unprivileged=True)
    finally:
        oldest_guest("mount -o remount,gid=0,mode=700 /sys/kernel/tracing")


def test_tracefs_is_mounted_when_needed_but_never_by_doctor(x86_guest):
    result = x86_guest(
        f"""unshare -m sh -ec '
            umount -l /sys/kernel/tracing /sys/kernel/debug
            stethos doctor; grep -c tracefs /proc/mounts || true
            stethos stat -e {GETPPID} true; grep -c tracefs /proc/mounts'"""
    )
    assert "will be mounted" in result.stdout and result.stdout.endswith("\n0\n1\n")


def test_root_lacks_nothing_that_the_kernel_has(guest):
    found = doctor(guest)
    for topic in ("whole CPUs", "tracefs", "BPF", "kernel probes", "user probes", "container"):
        assert found[topic]["ok"], found[topic]
    assert found["hardware counters"]["ok"] == (guest.arch == "aarch64")


def test_instructions_are_counted_on_a_pmu(arm_guest):
    program = arm_guest.build(LOOP, "-static")
    events = "instructions:u,r08:u,inst_retired:u,{cycles,instructions}:u"
    for count in values(arm_guest(f"stethos stat -x, -e {events} {program}")):
        assert count == pytest.approx(40e6, rel=0.01)
    text = arm_guest(f"stethos stat -d {program}").stderr
    assert re.search(r"cycles +# +[\d.]+ GHz", text) and "1.00  insn per cycle" in text
    assert re.search(r"1\.00  IPC", arm_guest(f"stethos stat -M IPC {program}").stderr)
    assert "cpu-cycles OR cycles" in arm_guest("stethos list hw").stdout


def test_more_events_than_counters_are_scaled_and_marked(arm_guest):
    program, many = arm_guest.build(LOOP.replace("20000000", "200000000")), ["instructions"] * 12
    found = rows(arm_guest(f"stethos stat -j -e {','.join(many)} {program}"))
    for row in found:
        assert 30 < row["pcnt-running"] < 70
        assert float(row["counter-value"]) == pytest.approx(400e6, rel=0.1)
    text = arm_guest(f"stethos stat --no-scale -e {','.join(many)} {program}").stderr
    marked = re.findall(r"(\d+) +instructions +\([\d.]+%\)", text)
    assert len(marked) == len(found) == 12 and all(int(count) < 300e6 for count in marked)


def test_a_group_too_big_is_refused_unless_it_is_weak(arm_guest):
    group = "{" + ",".join(["instructions"] * 12) + "}"
    assert "does not fit" in arm_guest(f"stethos stat -e '{group}' true", status=1).stderr
    assert len(counts(arm_guest(f"stethos stat -x, -e '{group}:W' true"))) == 12


def test_a_group_that_never_gets_its_counters_is_explained(arm_guest):
    stat = "stethos stat -e r11:D,r11:D,r11:D,r11:D -e '{r11,r11,r11,r11}' true"
    text = arm_guest(stat).stderr
    assert "the group of r11 never got" in text and "watchdog" not in text
    watchdog = "mount -t tmpfs none /proc/sys/kernel; echo 1 >/proc/sys/kernel/nmi_watchdog"
    text = arm_guest(f"{watchdog}; {stat}; umount /proc/sys/kernel").stderr
    assert "sysctl kernel.nmi_watchdog=0" in text
    assert "never got" not in arm_guest("stethos stat -e '{r11,r11,r11,r11}' true").stderr


def test_one_core_type_is_scaled_by_the_time_on_it(arm_guest):
    """The guest's one PMU poses as that of CPU 0 alone."""
    program = arm_guest.build(LOOP)
    tree = """
        d=sys/bus/event_source/devices; mkdir -p $d/cpu_core $d/cpu_atom sys/devices/system/cpu
        cat /$d/armv8*/type >$d/cpu_core/type; echo 0 >$d/cpu_core/cpus
        echo 999 >$d/cpu_atom/type; echo 1 >$d/cpu_atom/cpus
        echo 0-1 >sys/devices/system/cpu/online; export SYSFS_PATH=$PWD/sys
    """

    def stat(copies):
        events = ",".join(["cpu_core/config=0x11/"] * copies)
        return rows(arm_guest(f"{tree} stethos stat -j -e {events} taskset 1 {program}"))

    (alone,) = stat(1)
    assert alone["pcnt-running"] == 100
    shared = stat(14)  # on seven counters
    assert 40 < statistics.mean(row["pcnt-running"] for row in shared) < 60
    count = statistics.median(float(row["counter-value"]) for row in shared)
    assert count == pytest.approx(float(alone["counter-value"]), rel=0.25)
