// Loading the BPF programs that are built into the binary.
//
//     #include "NAME.bpf.h"
//     scoped(bpf_close) struct bpf bpf = {0};
//     TRY(bpf_open(&bpf, NAME_bpf, sizeof NAME_bpf - 1));
//     …choose programs and size maps with libbpf…
//     TRY(bpf_load(&bpf, notes));
//     TRY(bpf_attach_raw(&bpf, "on_fork", "sched_process_fork"));
//
// Callers have a way to do without BPF, so these errors are short reasons with no remedy. Their
// number is EPERM if only privileges are lacking.
#pragma once

#include "base/error.h"
#include "base/notes.h"

#include <bpf/libbpf.h>

struct bpf {
    struct bpf_object *object;
    int_vec fds; // closed with it: attachments, and whatever else the caller adds
};

// Whether it lacks loops with callbacks, which came with Linux 5.17: see capture/bpf_old_kernel.h.
bool bpf_kernel_is_old(void);

MUST_CHECK struct error *bpf_open(struct bpf *bpf, const void *elf, size_t size);
// What the verifier has against a program goes to `notes`, as a detail.
MUST_CHECK struct error *bpf_load(struct bpf *bpf, struct notes *notes);
MUST_CHECK struct error *bpf_attach_raw(struct bpf *bpf, const char *program,
                                        const char *tracepoint);
// Does nothing if it is still zeroed.
void bpf_close(struct bpf *bpf);

static inline struct bpf_program *bpf_program_named(const struct bpf *bpf, const char *name)
{
    return bpf_object__find_program_by_name(bpf->object, name);
}

static inline struct bpf_map *bpf_map_named(const struct bpf *bpf, const char *name)
{
    return bpf_object__find_map_by_name(bpf->object, name);
}
