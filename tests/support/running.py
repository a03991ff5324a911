"""Running a program with a time limit, and failing the test if it misbehaves."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

TIMEOUT = 60
FAILURE = "any status but 0"
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|: runtime error: ")
CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL)


def wait_for(condition, seconds=90):
    """Returns the first true value that it gives."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value


@dataclass
class Result:
    command: str
    returncode: int
    data: bytes  # standard output, undecoded
    stderr: str

    @property
    def stdout(self):
        return self.data.decode(errors="replace")

    def checked(self, status):
        """`status` is a number, FAILURE, or None for any. A crash passes only if asked for."""
        story = f"{self.command}\nexited with {self.returncode}:\n{self.stderr}"
        assert not SANITIZER_REPORT.search(self.stderr), story
        if status is None or status is FAILURE:
            assert -self.returncode not in CRASHES, story
            assert status is None or self.returncode != 0, story
        else:
            assert self.returncode == status, story
        return self


class Process(subprocess.Popen):
    """A running program, in a process group of its own.

    Output that is not redirected goes to files, so that it never blocks; finish() returns it.
    """

    def __init__(self, words, **options):
        self.command = shlex.join(words)
        self.captured = {name: tempfile.TemporaryFile() for name in ("stdout", "stderr")}
        defaults = {"stdin": subprocess.DEVNULL, "start_new_session": True, **self.captured}
        super().__init__(words, **{**defaults, **options})

    def so_far(self, stream):
        fd = self.captured[stream].fileno()
        return os.pread(fd, os.fstat(fd).st_size, 0)

    def wait_to_say(self, text, stream="stdout"):
        wait_for(lambda: text.encode() in self.so_far(stream) or self.poll() is not None)
        assert text.encode() in self.so_far(stream), self.so_far("stderr")
        return self

    def finish(self, status=0, timeout=TIMEOUT, input=None):
        try:
            piped, piped_errors = self.communicate(input, timeout)
        except subprocess.TimeoutExpired:
            self.end()
            raise
        errors = (piped_errors or self.so_far("stderr")).decode(errors="replace")
        output = piped or self.so_far("stdout")
        return Result(self.command, self.returncode, output, errors).checked(status)

    def end(self):
        """Kills whatever is left of the process group."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()


def session_of(process):
    """The states of the processes that are left in its session."""
    left = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = path.read_text().rsplit(")", 1)[1].split()
        except (OSError, IndexError):
            continue
        if int(fields[3]) == process.pid and fields[0] != "Z":
            left.append(fields[0])
    return left


class Runner:
    """Runs one program in `directory`, with a home of its own.

    Arguments may be paths or numbers. `env` adds to the environment, `under` is a command to
    run it under (such as prlimit), and other options go to subprocess.Popen.
    """

    def __init__(self, program, directory, home, **options):
        self.program, self.directory, self.home = program, directory, home
        self.options = {"cwd": directory, **options}
        self.started = []

    def __call__(self, *arguments, status=0, timeout=TIMEOUT, input=None, **options):
        """Runs it to its end, asserts its exit status, and returns a Result."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
            input = input.encode() if isinstance(input, str) else input
        process = self.start(*arguments, **options)
        try:
            return process.finish(status, timeout, input)
        finally:
            self.started.remove(process)
            process.end()

    def start(self, *arguments, env=None, under=(), **options):
        """Returns a Process, which is killed after the test if it is still there."""
        words = [str(word) for word in (*under, *self.program, *arguments)]
        added = {name: str(value) for name, value in (env or {}).items()}
        process = Process(words, env=self.environment() | added, **self.options | options)
        self.started.append(process)
        return process

    def environment(self):
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "XDG_CACHE_HOME": str(self.home / ".cache"),
            "LC_ALL": "C",
            "UBSAN_OPTIONS": "print_stacktrace=1",
        }

    def close(self):
        for process in self.started:
            process.end()
        for process in self.started:
            errors = process.so_far("stderr").decode(errors="replace")
            assert not SANITIZER_REPORT.search(errors), f"{process.command}\n{errors}"
