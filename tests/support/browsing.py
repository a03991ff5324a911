"""Real Chromium, driven through browser.mjs."""

import contextlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from support import ROOT

MODULES = ROOT / "node_modules"


class Browser:
    """`browser('await page.click("a"); return page.url()')` runs Playwright code on one page.

    An exception in the page, an error on its console or a request to a network fails the test.
    """

    def __init__(self, process):
        self.process = process

    def __call__(self, code, **values):
        print(json.dumps({"code": code, "values": values}), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        assert not answer["problems"], "\n".join(answer["problems"])
        return answer.get("result")

    def open(self, path, fragment=""):
        url = Path(path).as_uri() + fragment
        self('await page.goto("about:blank"); await page.goto(url)', url=url)


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (program and shutil.which("node") and (MODULES / "playwright-core").is_dir()):
        pytest.skip("this needs chromium, node and 'npm ci', which './dev test' installs")
    words = ["node", Path(__file__).with_name("browser.mjs"), program]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(words, text=True, **pipes) as process:
        yield Browser(process)
