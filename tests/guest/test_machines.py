"""The guests are what the other tests take them for."""

import signal


def test_it_runs_stethos_on_the_kernel_it_names(guest, stethos):
    release, arch = guest("uname -rm").stdout.split()
    assert release.startswith(guest.kernel + ".") and arch == guest.arch
    assert guest("stethos --version").stdout.split()[:3] == stethos("--version").stdout.split()[:3]


def test_scripts_run_as_either_user(oldest_guest):
    source = """#include <unistd.h>
        int main(void) { return getuid() == 0 ? 3 : 4; }"""
    program = oldest_guest.build(source)
    oldest_guest(program, status=3)
    result = oldest_guest(f"echo out >file; echo error >&2; {program}", unprivileged=True, status=4)
    assert (oldest_guest.get("file"), result.stderr) == (b"out\n", "error\n")


def test_a_script_can_be_interrupted_and_leaves_nothing_running(oldest_guest):
    oldest_guest("sh -c 'kill -INT $$'", status=-signal.SIGINT)
    pid = oldest_guest("sleep 1000 & echo $!").stdout.strip()
    assert "sleep" not in oldest_guest(f"cat /proc/{pid}/cmdline", status=None).stdout
