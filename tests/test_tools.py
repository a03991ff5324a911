"""The project's own tools."""

import shutil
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


@pytest.mark.parametrize(
    "tests, count",
    [
        (["@sampled\ndef test_a(): assert False"], 1),
        (["def test_a(): assert False"], 0),
        (["@sampled\ndef test_a(): assert False", "def test_b(): assert False"], 0),
        (["@sampled\ndef test_a(run): run('sh', '-c', 'kill -SEGV $$')"], 0),
        ([f"@sampled\ndef test_{name}(): assert False" for name in "abcdefghi"], 0),
    ],
    ids=["marked", "unmarked", "mixed", "crash", "many"],
)
def test_only_chance_earns_a_second_try(run, tmp_path, tests, count):
    shutil.copy(ROOT / "tests/conftest.py", tmp_path)
    lines = ["import pytest", "sampled = pytest.mark.sampled", *tests]
    (tmp_path / "test_it.py").write_text("\n".join(lines))
    (tmp_path / "list").touch()
    env = {"PYTHONPATH": ROOT / "tests", "STETHOS_SECOND_TRIES": "list"}
    run(sys.executable, "-m", "pytest", "-n", 2, "--basetemp", "inner", env=env, status=1)
    assert (tmp_path / "list").read_text() == "test_it.py::test_a\n" * count


def test_a_sanitizer_report_fails_a_test_whatever_the_status(run, build):
    source = "int main(int n, char **v) { volatile int x = 2147483647; x += n; return 0; }"
    with pytest.raises(AssertionError, match="runtime error"):
        run(build(source, "-fsanitize=undefined"), status=None)
