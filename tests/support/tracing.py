"""Reading what `trace` prints."""

import json
import re

FREESTANDING = ("-O1", "-nostdlib", "-static", "-fno-pic", "-fno-stack-protector")
HEAD = re.compile(r"^ *(?:\d+\.\d{3}|\?) (?:\( *(?:\d+\.\d{3} ms)?\): )?[^/\n]+/\d+ (.*)$", re.M)

# What known_calls.c does, on any machine. FD and ANY stand for what varies.
KNOWN_CALLS = r"""
openat(dfd: AT_FDCWD, filename: "/dev/null", flags: O_WRONLY) = FD</dev/null>
write(fd: FD</dev/null>, buf: "a\x1b[31m\"\\\n\xff", count: 10) = 10
writev(fd: FD</dev/null>, vec: [{iov_base: "one", iov_len: 3}, ANY}], vlen: 2) = 6
write(fd: -1, buf: "a\x1b[31mANY"..., count: ANY5) = -1 EBADF (Bad file descriptor)
openat(dfd: AT_FDCWD, filename: 0x12345, flags: O_RDONLY) = -1 EFAULT (Bad address)
openat(dfd: AT_FDCWD, filename: "/no/such\nfile", flags: O_RDONLY) = -1 ENOENT (ANY)
syscall_999(arg0: 0x1, arg1: 0x2, arg2: 0x3, ANY) = -1 ENOSYS (Function not implemented)
nanosleep(rqtp: {tv_sec: 0, tv_nsec: 10000000}, rmtp: NULL) = 0
close(fd: FD</dev/null>) = 0
execve(filename: "/bin/true", argv: ["true", "untouched"], envp: NULL) = 0
""".strip().splitlines()


def bodies(text):
    """What follows the thread on each line, without the padding."""
    return [re.sub(r" {2,}", " ", body).strip() for body in HEAD.findall(text)]


def objects(text, kind="call"):
    every = [json.loads(line) for line in text.splitlines()]
    return [each for each in every if each["type"] == kind]


def assert_known_calls(text):
    first, *rest = bodies(text)
    assert re.match(r'execve\(filename: ".*known_calls", argv: \[".*known_calls"\]', first)
    assert len(rest) > len(KNOWN_CALLS)
    for line, known in zip(rest, KNOWN_CALLS):
        pattern = re.escape(known).replace("ANY", ".*").replace("FD<", r"\d+<")
        assert re.fullmatch(pattern, line), line
