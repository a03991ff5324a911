"""The names under which stethos acts as another tool."""

import re

from support import ROOT

INSTALLED = re.search(r"aliases = \[(.*?)\]", (ROOT / "packaging/meson.build").read_text(), re.S)
NAMES = re.findall(r"'(.+)'", INSTALLED[1])

# For a guest's script: makes the links in the current directory, and puts that first on PATH.
LINKS = f"""
    for name in {" ".join(NAMES)}; do ln -sf /run/bin/stethos $name; done
    PATH=$PWD:$PATH
"""
