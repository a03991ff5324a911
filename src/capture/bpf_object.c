#include "capture/bpf_object.h"

#include "host/permissions.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <unistd.h>

enum {
    LOG_SIZE = MIB, // untouched unless a program is refused
    LOG_SHOWN = KIB,
};

// The release cannot tell, since some distributions add newer BPF to old kernels.
bool bpf_kernel_is_old(void)
{
    static _Atomic int is_old = -1;
    libbpf_set_print(NULL);
    if (is_old < 0)
        is_old = libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_loop, NULL) == 0;
    return is_old;
}

struct error *bpf_open(struct bpf *bpf, const void *elf, size_t size)
{
    struct permissions permissions = permissions_read();
    if (!permissions_capable(&permissions, CAP_SYS_ADMIN) &&
        !(permissions_capable(&permissions, CAP_BPF) &&
          permissions_capable(&permissions, CAP_PERFMON)))
        return error_errno(EPERM, "BPF needs root, or CAP_BPF and CAP_PERFMON");
    libbpf_set_print(NULL);
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "stethos");
    bpf->object = bpf_object__open_mem(elf, size, &options);
    return bpf->object ? NULL : error_errno(errno, "cannot open the BPF program");
}

struct error *bpf_load(struct bpf *bpf, struct notes *notes)
{
    autofree char *log = xcalloc(LOG_SIZE, 1);
    struct bpf_program *program;
    bpf_object__for_each_program(program, bpf->object)
        bpf_program__set_log_buf(program, log, LOG_SIZE);
    int failure = -bpf_object__load(bpf->object);
    if (!failure)
        return NULL;
    size_t length = strnlen(log, LOG_SIZE - 1);
    if (length)
        note_detail(notes, "the BPF verifier ends with:\n%s",
                    log + length - MIN(length, LOG_SHOWN));
    if (bpf_kernel_is_old())
        return error_new("this kernel's BPF is too old; Linux 5.17 has all that is needed");
    return error_new("this kernel does not accept the BPF program: %s", strerror(failure));
}

struct error *bpf_attach_raw(struct bpf *bpf, const char *program, const char *tracepoint)
{
    int fd = bpf_raw_tracepoint_open(tracepoint, bpf_program__fd(bpf_program_named(bpf, program)));
    if (fd < 0)
        return error_errno(errno, "cannot attach BPF to %s", tracepoint);
    vec_push(&bpf->fds, fd);
    return NULL;
}

void bpf_close(struct bpf *bpf)
{
    vec_each (fd, &bpf->fds)
        close(*fd);
    vec_free(&bpf->fds);
    bpf_object__close(take(bpf->object));
}
