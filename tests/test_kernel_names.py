"""--kallsyms, --vmlinux and module files, on a made-up kernel whose every address is sampled.

tests/guest/test_kernel_symbols.py does the same with real ones.
"""

import gzip
import struct

import pytest

from support import WORKLOADS
from support.naming import addr2line, build_id, compile_here, symbol_addresses, warnings
from support.profiles import samples

RELEASE = "9.9.9-made-up"
TEXT, SLIDE, MODULE = 0xFFFFFFFF81000000, 0x1E00000, 0xFFFFFFFFC0400000
IN_KERNEL, WITH_BUILD_ID = 1, 1 << 14


def record(kind, misc, body):
    body += bytes(-len(body) % 8)
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def mapping(name, start, size, offset, identity):
    head = struct.pack(
        "<iIQQQB3x20sII", -1, 0, start, size, offset, 20, bytes.fromhex(identity), 5, 0
    )
    return record(10, IN_KERNEL | WITH_BUILD_ID, head + name.encode() + b"\0")


def write_recording(directory, mappings, addresses):
    """perf's pipe form: a cpu-clock event with ip, tid and stack, a release, the records."""
    event = record(64, 0, struct.pack("<IIQQQ32x", 1, 64, 0, 1, 35))
    release = record(80, 0, struct.pack("<QI64s", 4, 64, RELEASE.encode()))
    hits = [
        record(9, IN_KERNEL, struct.pack("<QIIQqQ", each, 1, 1, 2, -128, each))
        for each in addresses
    ]
    parts = [b"PERFILE2", struct.pack("<Q", 16), event, release, *mappings, *hits]
    (directory / "perf.data").write_bytes(b"".join(parts))


def found(stethos, *options):
    """For each sample, [(function, line), ...] as addr2line would give it."""
    return [
        [(frame["symbol"], frame.get("line", 0)) for frame in sample["stack"]]
        for sample in samples(stethos, "-F", "+srcline", *options)
    ]


def functions(stethos, *options):
    return [sample["symbol"] for sample in samples(stethos, *options)]


def code_of(run, binary):
    """{link address: function} for every byte of a, b and c."""
    rows = [line.split() for line in run("nm", "-S", binary).stdout.splitlines()]
    return {
        int(row[0], 16) + offset: row[3]
        for row in rows
        if row[-1] in ("a", "b", "c")
        for offset in range(int(row[1], 16))
    }


@pytest.fixture
def kernel(run, tmp_path):
    """Leaves a vmlinux, its kallsyms from another boot, and a recording. Returns code_of() it."""
    flags = ["-fno-pie", "-mcmodel=kernel", "-nostdlib", "-static", f"-Wl,-Ttext={TEXT:#x}"]
    flags += [f"-Wl,--unresolved-symbols=ignore-all,--entry=main,--defsym=_text={TEXT:#x}"]
    vmlinux = compile_here(run, *flags, name="vmlinux")
    listed = sorted((at, name) for name, at in symbol_addresses(run, vmlinux).items())
    lines = [f"{at + 0x600000:x} T {name}\n" for at, name in [(TEXT, "_text"), *listed]]
    (tmp_path / "kallsyms").write_text("".join(lines))
    code = code_of(run, vmlinux)
    start = TEXT + SLIDE
    whole = mapping("[kernel.kallsyms]_text", start, 1 << 24, start, build_id(run, vmlinux))
    write_recording(tmp_path, [whole], [each + SLIDE for each in code])
    return code


def test_another_kernel_is_never_named_from_the_running_one(stethos, kernel):
    assert set(functions(stethos)) == {None}


SAVED = {
    "as it was": lambda text: text,
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "BOM and blank lines": lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\n\n"),
    "title and tabs": lambda text: b"Symbols of the build server\n" + text.replace(b" ", b"\t"),
    "indented and aligned": lambda text: b"".join(
        b"  " + line.replace(b" ", b"   ") for line in text.splitlines(True)
    ),
    "reversed": lambda text: b"".join(reversed(text.splitlines(True))),
    "gzip": gzip.compress,
}


@pytest.mark.parametrize("form", SAVED)
def test_kallsyms_from_another_boot(stethos, kernel, tmp_path, form):
    (tmp_path / "saved").write_bytes(SAVED[form]((tmp_path / "kallsyms").read_bytes()))
    assert functions(stethos, "--kallsyms", "saved") == list(kernel.values())


@pytest.mark.parametrize(
    "contents, said",
    [
        (b"", "lists no kernel functions"),
        ("ffffffff81000000 T _text\n".encode("utf-16"), "UTF-16"),
        (b"0000000000000000 T _text\n" * 3, "saved without its addresses"),
        (b"ffffffff81000040 T a\n", "has no _text"),
    ],
    ids=["empty", "UTF-16", "zeros", "no anchor"],
)
def test_a_useless_kallsyms_gets_one_warning(stethos, kernel, tmp_path, contents, said):
    (tmp_path / "saved").write_bytes(contents)
    result = stethos("script", "--kallsyms", "saved")
    (warning,) = warnings(result.stderr)
    assert said in warning and " a+0x" not in result.stdout


def test_vmlinux_gives_addr2lines_calls_and_lines(stethos, run, kernel, tmp_path):
    expected = list(addr2line(run, "vmlinux", kernel, "addr2line").values())
    assert found(stethos, "--vmlinux", "vmlinux") == expected
    (tmp_path / "root/boot").mkdir(parents=True)
    (tmp_path / "vmlinux").rename(tmp_path / f"root/boot/vmlinux-{RELEASE}")
    assert found(stethos, "--symfs", "root") == expected


@pytest.mark.parametrize(
    "wrong, said",
    [("other", "not the kernel that was recorded"), ("kallsyms", "not a kernel's ELF")],
)
def test_a_wrong_vmlinux_is_named_and_not_used(stethos, run, kernel, wrong, said):
    compile_here(run, name="other")
    (warning,) = warnings(stethos("script", "--vmlinux", wrong).stderr)
    assert said in warning and set(functions(stethos, "--vmlinux", wrong)) == {None}
    both = ["--vmlinux", wrong, "--kallsyms", "kallsyms"]
    assert functions(stethos, *both) == list(kernel.values())


@pytest.mark.parametrize(
    "place, packer",
    [
        ("kernel/drivers/my-driver.ko", None),
        ("extra/my_driver.ko", "xz"),
        ("updates/dkms/my-driver.ko", "zstd"),
        ("weak-updates/my-driver.ko", "gzip"),
    ],
)
def test_a_module_is_found_wherever_it_lies(stethos, run, tmp_path, place, packer):
    run("gcc", "-O2", "-g", "-c", "-ffunction-sections", WORKLOADS / "inlines.c", "-o", "code.o")
    run("ld", "-r", "--build-id", "code.o", "-o", "module")
    # The linker, told to keep their order, puts the sections where the kernel would.
    (tmp_path / "layout").write_text("SECTIONS { .text 0x1000 : { *(.text .text.*) } }")
    run("ld", "-T", "layout", "--unresolved-symbols=ignore-all", "module", "-o", "linked")
    code = code_of(run, "linked")
    loaded = mapping("[my_driver]", MODULE, 0x4000, 0, build_id(run, "module"))
    write_recording(tmp_path, [loaded], [each - 0x1000 + MODULE for each in code])

    top = tmp_path / "root/lib/modules" / RELEASE
    for path in (top / place, top / "a/my-driver.ko"):
        path.parent.mkdir(parents=True)
    compile_here(run, "-r", "-O1", "-Wl,--build-id", name=top / "a/my-driver.ko")
    (tmp_path / "module").rename(top / place)
    if packer:
        run(packer, *(["--rm"] if packer == "zstd" else []), top / place)
    expected = list(addr2line(run, "linked", code, "addr2line").values())
    assert found(stethos, "--symfs", "root") == expected
