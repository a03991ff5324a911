#include "runtimes/python/remote.h"

#define PYTHON_FUNCTION static
#include "capture/sampler/python/scan.h"

#include <sys/syscall.h>
#include <unistd.h>

enum {
    WINDOW_SIZE = 1024,
    WINDOWS = 32,
};

// A read costs about the same whatever its size, and frames lie side by side, as do a function's
// objects. So memory is read by windows, which last for one scan.
struct frame_source {
    const struct python_remote *remote;
    u64 starts[WINDOWS];
    u8 windows[WINDOWS][WINDOW_SIZE];
};

static inline bool python_fetch(struct python_scan *scan, void *to, __u32 size, __u64 address)
{
    struct frame_source *source = scan->source;
    struct remote_memory *memory = source->remote->memory;
    u64 offset = address % WINDOW_SIZE, start = address - offset;
    size_t slot = python_mix(0, start) % WINDOWS;
    if (!start)
        return false;
    if (offset + size > WINDOW_SIZE)
        return remote_read(memory, address, to, size);
    if (source->starts[slot] != start)
        source->starts[slot] =
            remote_read(memory, start, source->windows[slot], WINDOW_SIZE) ? start : 0;
    memcpy(to, source->windows[slot] + offset, size);
    return source->starts[slot];
}

static inline struct python_memo *python_memo(struct python_scan *scan)
{
    return ((struct frame_source *)scan->source)->remote->memo;
}

static void begin(struct python_scan *scan, struct frame_source *source,
                  const struct python_remote *remote, i32 tid, u64 descriptor)
{
    source->remote = remote;
    memset(source->starts, 0, sizeof source->starts);
    memset(scan->frame_bytes, 0, sizeof scan->frame_bytes);
    memset(scan->code_bytes, 0, sizeof scan->code_bytes);
    memset(scan->string_bytes, 0, sizeof scan->string_bytes);
    scan->source = source;
    scan->target = *remote->target;
    python_scan_begin(scan, remote->pid, tid, descriptor);
}

u64 python_thread_descriptor(i32 tid)
{
    u64 robust_list = 0, size;
    syscall(SYS_get_robust_list, tid, &robust_list, &size);
    return robust_list;
}

void python_scan_thread(const struct python_remote *remote, i32 tid, u64 descriptor,
                        struct buffer *notes)
{
    struct python_scan scan;
    struct frame_source source;
    begin(&scan, &source, remote, tid, descriptor);
    for (bool goes_on = true; goes_on; scan.size = 0) {
        goes_on = python_scan_step(&scan);
        put_bytes(notes, scan.notes, scan.size);
    }
}

void python_describe_again(const struct python_remote *remote, const struct python_note *frame,
                           struct buffer *notes)
{
    struct python_scan scan;
    struct frame_source source;
    begin(&scan, &source, remote, 0, 0);
    if (!python_identify(&scan, frame->address) ||
        (frame->identity != scan.identity && frame->identity != scan.bare_identity))
        return;
    scan.identity = frame->identity;
    // An object that has been freed keeps its fields for a while, but they lead nowhere. Its first
    // word, which counted references, then links it to other free blocks or is zero.
    u64 references = python_field(scan.code_bytes, 0);
    bool counts_first = remote->target->layout.object_type == 8;
    if (counts_first && (!references || (references >> 32 && !(references >> 48))))
        return;
    if (python_describe(&scan))
        put_bytes(notes, scan.notes, scan.size);
}
