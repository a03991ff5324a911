"""Tests on real kernels, in virtual machines that boot once however many tests use them.

    def test_counting_everything(guest):  # or x86_guest, or arm_guest
        program = guest.build("known_split.c", "-O2")
        assert "cpu-clock" in guest(f"stethos stat -a -- {program} 1").stderr
        guest("stethos stat -a true", unprivileged=True, status=1)

A script runs under `sh -e` with stethos and perf on its PATH. Each test starts in an empty
directory that all users may write to, with perf_event_paranoid at 2 and kptr_restrict at 0.
What a script leaves running is killed. x86-64 guests have an ext4 disk at /mnt and no PMU; the
aarch64 one counts cycles and instructions and samples on cycles. Do not assert on times.
"""

import platform
import select
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from support import NOBODY, ROOT
from support.compiling import Compiler
from support.profiles import folded
from support.running import Process, Result

FILES = ROOT / "tests" / "guest"
CROSS_BUILD = ROOT / "build-aarch64"
MACHINES = ["x86_64-6.1", "x86_64-6.12", "aarch64-6.1"]
BOOT_SECONDS = 600  # the first boot downloads a kernel
FRESH_START = f"""
    rm -rf /tmp/test /tmp/home-*
    mkdir -m 777 /tmp/test /tmp/home-0 /tmp/home-{NOBODY}
    echo 2 >/proc/sys/kernel/perf_event_paranoid
    echo 0 >/proc/sys/kernel/kptr_restrict
    echo 100000 >/proc/sys/kernel/perf_event_max_sample_rate # which slow samples lower
"""


class Machine:
    """The host's end of tests/guest/serve.sh."""

    def __init__(self, name, binary, share):
        self.name, self.binary, self.share = name, binary, share
        self.arch, self.kernel, *self.features = name.split("-")  # such as aarch64-6.1-sve
        self.process = None
        self.has_booted = self.has_tried = False

    def boot(self):
        """Does nothing if it is up. One that a test brought down starts afresh."""
        if self.process:
            return
        if platform.machine() != "x86_64" or not shutil.which("apt-get"):
            pytest.skip("the guests need an x86-64 Debian host")
        assert self.has_booted or not self.has_tried, f"{self.name} failed to start earlier"
        self.has_tried = True
        options = ["--disk", "--show", str(ROOT)]
        if self.arch == "aarch64":
            subprocess.run([ROOT / "dev", "cross"], check=True)
            self.binary = CROSS_BUILD / "stethos"
            options = ["--icount", "--packages", (CROSS_BUILD / "packages").read_text().strip()]
        options += [f"--{feature}" for feature in self.features]
        shutil.copy(self.binary, self.share / "stethos")
        shutil.copy(FILES / "serve.sh", self.share)
        words = [str(FILES / "guest-run"), "--arch", self.arch, "--kernel", self.kernel]
        words += [*options, "--stdin", "--timeout", "7200", "--console", "console"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.process = Process([*words, "sh", "serve.sh"], cwd=self.share, **pipes)
        assert self.reply(BOOT_SECONDS) == "ready"
        self.has_booted = True

    def reply(self, seconds):
        is_ready = select.select([self.process.stdout], [], [], seconds)[0]
        line = self.process.stdout.readline() if is_ready else b""
        if not line:
            errors = self.process.so_far("stderr").decode(errors="replace")
            self.close()
            pytest.fail(f"{self.name} does not answer; see {self.share}/console\n{errors}")
        return line.decode().strip()

    def run(self, script, user=0, timeout=120):
        (self.share / "script").write_text(script)
        self.process.stdin.write(f"{timeout} {user}\n".encode())
        status = int(self.reply(timeout + 60))
        errors = (self.share / "stderr").read_text(errors="replace")
        assert status != 124, f"{script}\ntook more than {timeout} s:\n{errors}"
        # The shell reports a signal as 128 plus its number.
        status = 128 - status if 129 < status < 160 else status
        return Result(script, status, (self.share / "stdout").read_bytes(), errors)

    def close(self):
        if self.process:
            self.process.terminate()
            self.process.wait(30)
            self.process.end()
            self.process = None


class Guest:
    """One test's use of a machine. `arch` and `kernel` say which it is."""

    def __init__(self, machine, programs):
        self.machine, self.arch, self.kernel = machine, machine.arch, machine.kernel
        self.compiler = Compiler(programs, "aarch64-linux-gnu-" if self.arch == "aarch64" else "")
        machine.boot()
        machine.run(FRESH_START).checked(0)

    def __call__(self, script, status=0, unprivileged=False, timeout=120):
        """Runs a script, asserts its exit status, and returns a Result."""
        user = NOBODY if unprivileged else 0
        return self.machine.run(f"cd /tmp/test\n{script}", user, timeout).checked(status)

    def stethos(self, **how):
        """The guest's stethos, to be called as the `stethos` fixture is."""
        return lambda *words: self(f"stethos {' '.join(words)}", **how)

    def stacks(self, options="", **how):
        """{(thread, root, ..., leaf): weight} of its recording."""
        return folded(self(f"stethos collapse --no-inline {options}", **how).stdout)

    def put(self, path):
        """Copies a file of the host's into the test's directory, and returns its path there."""
        shutil.copy(path, self.machine.share / "parcel")
        self(f'cp "$SHARE/parcel" {shlex.quote(Path(path).name)}')
        return f"/tmp/test/{Path(path).name}"

    def get(self, name):
        """Returns the bytes of a file in the guest."""
        return self(f"cat {shlex.quote(name)}").data

    def build(self, source, *flags, **options):
        """Like the `build` fixture, for the guest's architecture. Only C is cross-compiled."""
        return self.put(self.compiler(source, *flags, **options))
