// A process may ask for another kind of vdso once it has unmapped its own, so a child does that.
#include "host/narrow_vdso.h"

#include "base/file.h"

#include <elf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __x86_64__
#include <asm/prctl.h>

enum {
    PAGE = 4096,
    PLACE = 0x20000000, // far from anything that a 64-bit program maps
    SPAN = 32 * PAGE,   // the vdso, and the kernel's data before it
};

static _Noreturn void send_from_child(char *maps, int fd)
{
    while (maps) {
        char *line = strsep(&maps, "\n"), *rest;
        u64 start = strtoull(line, &rest, 16), end = strtoull(rest + (*rest == '-'), NULL, 16);
        if (strstr(line, " [vdso") || strstr(line, " [vvar"))
            syscall(SYS_munmap, start, end - start);
    }
    if (syscall(SYS_arch_prctl, ARCH_MAP_VDSO_32, PLACE) > 0)
        for (long page = PLACE; page < PLACE + SPAN; page += PAGE)
            syscall(SYS_write, fd, page, PAGE); // which fails for one that cannot be read
    _exit(0);
}

void *host_narrow_vdso(size_t *size)
{
    autofree char *maps = read_text("/proc/self/maps");
    autoclose int fd = memfd_create("vdso32", MFD_CLOEXEC);
    pid_t child = maps && fd >= 0 ? fork() : -1;
    if (child == 0)
        send_from_child(maps, fd);
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    autofree u8 *pages = xmalloc(SPAN);
    ssize_t got = pread(fd, pages, SPAN, 0);
    for (ssize_t at = 0; at + PAGE <= got; at += PAGE)
        if (memcmp(pages + at, ELFMAG, SELFMAG) == 0)
            return xmemdup(pages + at, *size = got - at);
    return NULL;
}
#else
void *host_narrow_vdso(size_t *size)
{
    *size = 0;
    return NULL;
}
#endif
