"""Debian's Firefox, driven through Marionette. Playwright can drive only its own build."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time

import pytest

PATIENCE = 90  # seconds
PREFERENCES = {
    "marionette.port": 0,
    # Marionette turns off updates and reports. Without names, nothing else finds a server either.
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "browser.startup.page": 0,
    "dom.ipc.processPrelaunch.enabled": False,
}
ENTER = "\ue007"


class Firefox:
    def __init__(self, connection):
        self.stream = connection.makefile("rwb")
        self.receive()
        self.send("NewSession")
        self.send("SetWindowRect", width=1280, height=900)

    def receive(self):
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))

    def send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert not error, error
        return result

    def evaluate(self, expression):
        return self.send("ExecuteScript", script=f"return {expression}", args=[])["value"]

    def wait_for(self, expression):
        deadline = time.monotonic() + PATIENCE
        while not (value := self.evaluate(expression)):
            assert time.monotonic() < deadline, expression
            time.sleep(0.05)
        return value

    def open(self, path):
        """From here on, `window.problems` has the page's exceptions."""
        self.send("Navigate", url=path.as_uri())
        self.evaluate('addEventListener("error", (event) => problems.push(event.message))')
        self.evaluate("window.problems = []")

    def text(self, selector):
        found = self.evaluate(f"document.querySelector({selector!r})?.textContent")
        return " ".join((found or "").split())

    def place(self, selector):
        return self.evaluate(f"document.querySelector({selector!r}).getBoundingClientRect()")

    def press(self, keys):
        actions = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.send("PerformActions", actions=[{"type": "key", "id": "keys", "actions": actions}])

    def click(self, *places):
        """At one place in the window, or with a drag to a second."""
        first, *rest = ({"type": "pointerMove", "x": int(x), "y": int(y)} for x, y in places)
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        mouse = {"type": "pointer", "id": "mouse", "actions": [first, down, *rest, up]}
        self.send("PerformActions", actions=[mouse])


@contextlib.contextmanager
def started(profile):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not program:
        pytest.skip("this needs firefox-esr, which './dev test' installs")
    lines = (f'user_pref("{key}", {json.dumps(value)});\n' for key, value in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    words = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(words, env=os.environ | {"HOME": str(profile)}, **quiet) as process:
        try:
            port, deadline = profile / "MarionetteActivePort", time.monotonic() + PATIENCE
            while not (port.exists() and port.read_text()):
                assert process.poll() is None and time.monotonic() < deadline, "no Firefox"
                time.sleep(0.05)
            address = ("127.0.0.1", int(port.read_text()))
            with socket.create_connection(address, PATIENCE) as connection:
                yield Firefox(connection)
        finally:
            process.terminate()
