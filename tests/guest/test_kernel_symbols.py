"""Names in a real kernel: modules and BPF programs, there and on another machine."""

import lzma

from support.naming import CALLS, chains, stacks_in
from support.profiles import samples

# Hashes with the wp512 module, which the kernel loads on demand.
HASHER = r"""
#include <linux/if_alg.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>
int main() {
    static char data[1 << 16];
    struct sockaddr_alg whirlpool = {AF_ALG, "hash", 0, 0, "wp512"};
    int kind = socket(AF_ALG, SOCK_SEQPACKET, 0);
    if (bind(kind, (void *)&whirlpool, sizeof whirlpool)) return 1;
    int hash = accept(kind, 0, 0);
    for (clock_t start = clock(); clock() - start < 300000;) write(hash, data, sizeof data);
}"""
HOT = "wp512_process_buffer"

# Loads a BPF program that counts to 5000, makes the file "loaded", and runs it for some seconds.
COUNTER = r"""
#include <fcntl.h>
#include <linux/bpf.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct bpf_insn code[] = {
        {BPF_ALU64 | BPF_MOV, 0, 0, 0, 0}, {BPF_ALU64 | BPF_ADD, 0, 0, 0, 1},
        {BPF_JMP | BPF_JLT, 0, 0, -2, 5000}, {BPF_JMP | BPF_EXIT},
    };
    union bpf_attr load = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .insn_cnt = 4,
        .insns = (long)code, .license = (long)"MIT", .prog_name = "counts_up"};
    char packet[64] = {0};
    union bpf_attr run = {.test = {.prog_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load),
        .data_in = (long)packet, .data_size_in = sizeof packet, .repeat = 200}};
    creat("loaded", 0600);
    for (clock_t start = clock(); clock() - start < atof(argv[1]) * CLOCKS_PER_SEC;)
        if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run)) return 1;
}"""


def places(stethos, *options):
    return [(each["dso"], each["symbol"]) for each in samples(stethos, *options)]


def test_modules_are_named_wherever_the_recording_goes(newest_guest, stethos, tmp_path):
    guest, hasher = newest_guest, newest_guest.build(HASHER, "-w")
    # The second recording begins before the module is loaded.
    guest(
        f"""modprobe algif_hash; modprobe wp512
        stethos record -N -F 200 -o early {hasher}; rmmod wp512
        stethos record -N -F 200 -o late sh -c 'sleep 0.3; {hasher}'; rmmod wp512"""
    )
    for name in ("early", "late"):
        (tmp_path / name).write_bytes(guest.get(name))
    assert ("[wp512]", HOT) in places(stethos, "-i", "early")
    assert HOT in dict(map(reversed, places(stethos, "-i", "late")))


def test_a_module_file_gives_what_kallsyms_did(newest_guest, stethos, run, tmp_path):
    guest, hasher = newest_guest, newest_guest.build(HASHER, "-w")
    release = guest(
        f"""modprobe algif_hash; modprobe wp512; uname -r
        perf record -q -N --no-bpf-event -F 500 {hasher}
        cp /lib/modules/*/kernel/crypto/wp512.ko* module"""
    ).stdout.strip()

    def in_module(stethos, *options):
        return [symbol for dso, symbol in places(stethos, *options) if "wp512" in dso]

    listed = in_module(guest.stethos())
    assert HOT in listed and None not in listed
    guest("rmmod wp512")
    assert in_module(guest.stethos()) == listed

    (tmp_path / "perf.data").write_bytes(guest.get("perf.data"))
    assert set(in_module(stethos)) == {None}
    module = tmp_path / f"root/lib/modules/{release}/updates/wp512.ko"
    module.parent.mkdir(parents=True)
    contents = guest.get("module")
    module.write_bytes(contents if contents[:4] == b"\x7fELF" else lzma.decompress(contents))
    run("zstd", "--rm", module)
    assert in_module(stethos, "--symfs", "root") == listed


def test_bpf_programs_have_the_kernels_name_for_them(x86_guest, stethos, tmp_path):
    """One is loaded before the recording, and one during it."""
    counter = x86_guest.build(COUNTER)
    listed = x86_guest(
        f"""{counter} 100 & until [ -e loaded ]; do sleep 0.1; done
        grep -om1 'bpf_prog_.*_counts_up' /proc/kallsyms
        stethos record -N -F 200 -a {counter} 0.3"""
    ).stdout.strip()
    (tmp_path / "perf.data").write_bytes(x86_guest.get("perf.data"))
    hits = [each for each in samples(stethos) if "counts_up" in str(each["symbol"])]
    assert {(each["dso"], each["symbol"]) for each in hits} == {(listed, listed)}
    assert len({each["pid"] for each in hits}) == 2


def test_a_recording_from_another_kind_of_machine_has_its_lines(arm_guest, stethos, tmp_path):
    program = arm_guest.build("inlines.c", "-O2", "-g", name="app")
    there = arm_guest(
        f"stethos record -g -F 500 {program}; stethos script -F +srcline --max-stack 7"
    )
    (tmp_path / "perf.data").write_bytes(arm_guest.get("perf.data"))
    stacks, said = stacks_in(stethos, "app")
    assert CALLS in chains(stacks) and said == []

    def own_lines(result):
        return [line for line in result.stdout.splitlines() if "inlines.c:" in line]

    assert own_lines(stethos("script", "-F", "+srcline", "--max-stack", 7)) == own_lines(there)
