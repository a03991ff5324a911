"""Running the terminal UI in tmux, and reading its screen.

    screen = terminal("report", "-i", path)
    screen.press("/", "sixty", "Enter", until="Search: sixty")
    assert screen.leave() == 0
"""

import contextlib
import os
import re
import shlex
import shutil
import signal
import time

import pytest

from support.running import SANITIZER_REPORT, TIMEOUT

# The shell outlives the program and its signals, to note how it ended and what it left behind.
SCRIPT = """trap : INT QUIT; cd {home}; stty -g >before; echo earlier text
sh -c 'echo $$ >pid; cd "$0"; exec "$@"' {directory} {command} 2>errors <{input}
status=$?; stty -g >after; echo $status >status; echo "ended with $status"; exec cat"""


class Terminal:
    def __init__(self, run, home, words, size=(100, 30), env=None, input="/dev/tty"):
        if not shutil.which("tmux"):
            pytest.skip("tmux is not installed")
        self.run, self.home = run, home
        settings = {"LC_ALL": "C.UTF-8", "TERM": "screen-256color", **(env or {})}
        command = ["env", *(f"{name}={value}" for name, value in settings.items()), *words]
        script = SCRIPT.format(
            home=home,
            directory=run.directory,
            command=shlex.join(map(str, command)),
            input=input,
        )
        self.tmux("new-session", "-d", "-x", size[0], "-y", size[1], "sh", "-c", script)

    def tmux(self, *words, **options):
        server = ["-u", "-f", "/dev/null", "-S", self.home / "socket"]
        return self.run("tmux", *server, *words, **options).stdout

    def text(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def wait(self, until, *options):
        """The screen, once it matches a pattern or satisfies a function."""
        holds = until if callable(until) else lambda text: re.search(until, text, re.M)
        deadline = time.monotonic() + TIMEOUT
        while not holds(text := self.text(*options)):
            ended = "ended with" in text
            assert not ended and time.monotonic() < deadline, f"{until}:\n{text}\n{self.errors}"
            time.sleep(0.02)
        return text

    def press(self, *keys, until):
        self.tmux("send-keys", *keys)
        return self.wait(until)

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def cursor_line(self):
        """The first line that has anything in reverse video, without its attributes."""
        reversed_ = re.search(r"^.*\x1b\[(\d+;)*7m.*", self.text("-e"), re.M)
        return re.sub(r"\x1b\[[\d;]*m|[\x0e\x0f]", "", reversed_[0])

    def wait_for_cursor(self, pattern):
        self.wait(lambda _: re.search(pattern, self.cursor_line()))

    @property
    def pid(self):
        return int((self.home / "pid").read_text())

    @property
    def errors(self):
        path = self.home / "errors"
        return path.read_text(errors="replace") if path.exists() else ""

    def leave(self, *keys):
        """Presses the keys, checks that the terminal is as it was, and returns the exit status."""
        if keys:
            self.tmux("send-keys", *keys)
        text = self.wait("ended with")
        assert not SANITIZER_REPORT.search(self.errors), self.errors
        assert (self.home / "before").read_text() == (self.home / "after").read_text()
        state = "#{alternate_on}#{cursor_flag}#{keypad_cursor_flag}"
        assert self.tmux("display-message", "-p", state).strip() == "010"
        assert "earlier text" in self.text("-S", "-") and "? help" not in text
        return int((self.home / "status").read_text())

    def close(self):
        # A hang-up in the middle of LeakSanitizer's check would leave the program spinning.
        for shell in self.tmux("list-panes", "-F", "#{pane_pid}", status=None).split():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(int(shell), signal.SIGKILL)
        self.tmux("kill-server", status=None)
