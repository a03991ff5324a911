"""The project's own tools."""

import sys

import pytest

from support import ROOT
from support.running import FAILURE


def test_an_embedded_file_keeps_every_byte(run, build, tmp_path):
    data = bytes(range(256)) + b'??/ "\\0" 1'
    (tmp_path / "all-bytes.js").write_bytes(data)
    run(sys.executable, ROOT / "tools/embed.py", "all-bytes.js", "asset.h")
    source = """#include <unistd.h>
        #include "asset.h"
        int main(void) { return write(1, all_bytes_js, sizeof all_bytes_js) < 0; }"""
    assert run(build(source, "-I", tmp_path)).data == data + b"\0"


@pytest.mark.parametrize(
    "folder, header, complaint",
    [
        ("views", "base/vec.h", None),
        ("views", "views/text/table.h", None),
        ("base", "views/output.h", "base/ may not include views/"),
        ("events", "symbols/elf.h", "events/ may not include symbols/"),
        ("base", "../views/output.h", "from the top of src/"),
        ("misc", "base/vec.h", "misc is on no row"),
    ],
)
def test_layers_are_checked(run, tmp_path, folder, header, complaint):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "file.c").write_text(f'#include "{header}"\n')
    check = [sys.executable, ROOT / "tools/check_layers.py", "."]
    errors = run(*check, status=FAILURE if complaint else 0).stderr
    assert complaint in errors if complaint else errors == ""


def test_a_sanitizer_report_fails_a_test_whatever_the_status(run, build):
    source = "int main(int n, char **v) { volatile int x = 2147483647; x += n; return 0; }"
    with pytest.raises(AssertionError, match="runtime error"):
        run(build(source, "-fsanitize=undefined"), status=None)
