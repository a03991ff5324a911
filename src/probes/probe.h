// Probes as the kernel takes and lists them: one line of kprobe_events or uprobe_events each.
// Several that have the same name and fields make up one event.
#pragma once

#include "base/buffer.h"
#include "base/vec.h"

struct probe {
    const char *group, *event;
    bool in_kernel, is_return;
    u32 instances;           // of a kernel function that may be running at once; 0 for the default
    const char *path;        // of a program's; the kernel's have none
    const char *place;       // "0x1190", "_text+4096" or "ext4:ext4_sync_file+0"
    const char *fetches;     // " len=%si:x64 n=%dx:s32"
    const char *function;    // as -F names it; or NULL
    const char *about;       // "parse:4 in /bin/app with len"; or NULL
    const char *fields;      // the names and types, which must agree within an event
    const char *usual_group; // what `group` would be if the probe were to stay
    u32 request;             // numbers the requests that the probes came from
    bool is_past_prologue;   // which its arguments had to wait for
    bool is_added;
};

// Zero-initialise it.
struct probes {
    VEC(struct probe) list;
    u32 requests;
    struct arena arena;
};

void probes_deinit(struct probes *probes);
// The first probe of an event, or NULL.
const struct probe *probes_find(const struct probes *probes, const char *group, const char *event);
// "p:probe_app/parse /bin/app:0x1190 len=%si:x64"
void put_probe(struct buffer *out, const struct probe *probe);

static inline bool probe_leads_event(const struct probes *probes, const struct probe *probe)
{
    return probes_find(probes, probe->group, probe->event) == probe;
}
