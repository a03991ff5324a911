"""trace on older kernels, on aarch64, on a disk, and on the whole machine."""

import re

from support.tracing import FREESTANDING, assert_known_calls, bodies, objects

COPY = "dd if=/etc/passwd of=/mnt/bla conv=fsync status=none"


def test_known_calls_are_decoded(guest):
    program = guest.build("known_calls.c", *FREESTANDING)
    assert_known_calls(guest(f"stethos trace {program}").stderr)


def test_block_events_mix_with_calls(newest_guest):
    lines = bodies(newest_guest(f"stethos trace -e 'read,write,block:*' {COPY}").stderr)
    start = next(
        i for i, line in enumerate(lines) if re.match(r"write\(fd: 1</mnt/bla>.*\.$", line)
    )
    assert lines[start + 1].startswith("block:block_")
    assert any(line.startswith("... [continued]: write()) = ") for line in lines[start:])

    event = "block:*rq_issue/call-graph=dwarf,max-stack=10/"
    text = newest_guest(f"stethos trace --no-syscalls -e '{event}' {COPY}").stderr
    assert re.search(r"block:block_rq_issue\(\d+,\d+ W.*\n( {39}.*\n){10}(?! {39})", text)

    events = "ext4:*write*/call-graph=dwarf/,block:*rq_issue/call-graph=dwarf/,*sync"
    text = newest_guest(f"stethos trace -e '{events}' {COPY}").stderr
    assert re.search(r"ext4_writepages \(.*\n(.*\n)*? +\w*fsync \(.*libc", text)
    assert text.count("no symbols found in /usr/bin/dd") == 1
    assert bodies(text)[-1] == "... [continued]: fsync()) = 0"


def test_wider_targets(newest_guest):
    source = '#include <unistd.h>\nint main(void) { while (!chdir("/")) usleep(100000); }'
    newest_guest.build(source, name="ticker")
    script = """
        echo +pids >/sys/fs/cgroup/cgroup.subtree_control
        mkdir /sys/fs/cgroup/traced
        taskset -c 0 setpriv --reuid 65534 ./ticker & a=$!
        sh -c "echo 0 >/sys/fs/cgroup/traced/cgroup.procs; exec ./ticker" & b=$!
        trace() { echo ==; stethos trace --json -e chdir "$@"; }
        echo $a $b
        trace -a -e '*poll' --filter-pids $a -- sleep 1
        trace -C 0 --no-bpf -e '*poll' --filter-pids $b -- sleep 1
        trace -u nobody --max-events 2
        trace -t $b --max-events 2
        trace -G traced --max-events 3
    """
    pids, *texts = newest_guest(script).stdout.split("==\n")
    a, b = map(int, pids.split())
    calls = [objects(text) for text in texts]
    seen = [{call["pid"] for call in each if call["name"] == "chdir"} for each in calls]
    assert seen == [{b}, {a}, {a}, {b}, {b}]
    assert {call["cpu"] for call in calls[1]} == {0}
    assert "stethos" not in {call["comm"] for each in calls for call in each}


def test_a_summary_for_each_cgroup(newest_guest):
    newest_guest.build('int main() { for (int i = 0; i < 7; i++) chdir("/"); }', "-w", name="walk")
    script = """
        mkdir /sys/fs/cgroup/summed
        mkfifo go done
        sh -c 'echo 0 >/sys/fs/cgroup/summed/cgroup.procs; : >done; : <go; ./walk; : >done' &
        : <done
        stethos trace -as --summary-mode cgroup -e chdir sh -c ': >go; : <done; ./walk; ./walk'
        wait; rmdir /sys/fs/cgroup/summed
    """
    tables = re.findall(r" cgroup (\S+), .*?chdir +(\d+)", newest_guest(script).stderr, re.S)
    assert tables == [("/summed", "7"), ("/", "14")]


def test_a_process_that_began_on_another_cpu_has_its_name(newest_guest):
    source = """
        #define _GNU_SOURCE
        #include <sched.h>
        #include <unistd.h>
        int main(void) {
            while (fork()) usleep(200000);
            sched_setaffinity(0, sizeof(long), (cpu_set_t *)&(long){1});
            return chdir("/") + pause();
        }"""
    newest_guest.build(source, name="mover")
    script = "taskset -c 1 ./mover & stethos trace --json -C 0 -e chdir --max-events 4"
    assert [call["comm"] for call in objects(newest_guest(script).stdout)] == ["mover"] * 4


def test_latency_of_the_whole_machine_leaves_itself_out(newest_guest):
    text = newest_guest("stethos latency --syscall close,poll --by comm -a -- sleep 0.2").stdout
    assert "comm=sleep" in text and "comm=stethos" not in text


def test_privileges_are_named_and_suffice(newest_guest):
    said = newest_guest("stethos trace true", unprivileged=True, status=1).stderr
    assert "cap_bpf,cap_perfmon" in said and "perf_event_paranoid" in said
    capable = "setpriv --reuid 65534 --inh-caps +bpf,+perfmon --ambient-caps +bpf,+perfmon"
    text = newest_guest(f"{capable} stethos trace -e openat cat /etc/passwd").stderr
    assert 'filename: "/etc/passwd"' in text
