// What this kernel lets this user do, and the smallest change that would allow more. Every refusal
// is explained from here, so a command's error and `doctor` never disagree.
#pragma once

#include "base/error.h"

#include <linux/perf_event.h>
#include <sys/types.h>

// What may be measured. Each value is the highest perf_event_paranoid that allows it.
enum access_right {
    ACCESS_RAW_TRACEPOINTS = -1, // the fields of tracepoints that fire in the kernel
    ACCESS_WHOLE_CPUS = 0,
    ACCESS_KERNEL = 1,
    ACCESS_OWN_PROGRAMS = 2,
};

struct permissions {
    bool has_perf_events; // the kernel was built with them
    int paranoid;
    int kptr_restrict;
    u64 capabilities; // those in effect; none in a user namespace, where they do not count
    bool filtered;    // by seccomp
};

struct permissions permissions_read(void);
// `capability` is a CAP_ number.
bool permissions_capable(const struct permissions *permissions, int capability);
// Gives a capability up for good, in this thread and in those that it starts later.
MUST_CHECK struct error *permissions_give_up(int capability);
// NULL if it is allowed; otherwise why not, with the command that would allow it.
MUST_CHECK struct error *permissions_check(const struct permissions *permissions,
                                           enum access_right access);
// The same for seeing addresses in /proc/kallsyms.
MUST_CHECK struct error *permissions_check_kernel_names(const struct permissions *permissions);
// Bytes that this user's ring buffers may lock in all, or UINT64_MAX.
u64 permissions_lockable(const struct permissions *permissions);
// Adds to an error the command that would let ring buffers lock `bytes` in all.
MAKES_ERROR struct error *remedy_locked_memory(struct error *error, u64 bytes);
// Adds the command that sets kernel.NAME.
MAKES_ERROR struct error *remedy_sysctl(struct error *error, const char *name, i64 value);

// The kind of container we are in, for the caller to free; or NULL.
char *container_kind(void);

// How the attr starts of an event that counts nothing, and needs no more rights than any event
// does.
#define DUMMY_EVENT_ATTR \
    .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .exclude_kernel = 1, .exclude_hv = 1

// The system call, which also sets the attr's size. Returns a close-on-exec descriptor, or -1 and
// sets errno.
int perf_event_open(struct perf_event_attr *attr, pid_t pid, int cpu, int group,
                    unsigned long flags);
// Whether we can open this event on our own user code: 0, or the errno.
int perf_event_probe(u32 type, u64 config);
