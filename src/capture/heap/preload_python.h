// Adds notes of the calling thread's Python frames to a letter. Those are not on its stack, so the
// recorder could not find them later.
#pragma once

#include "capture/heap/preload_stack.h"

#define PYTHON_FUNCTION static
#include "capture/sampler/python/scan.h"

extern char _PyRuntime[] __attribute__((weak)), PyCode_Type[] __attribute__((weak));
extern void *PyGILState_GetThisThreadState(void) __attribute__((weak));

enum {
    CHECKED_PAGES = 512,
    SCANS_BETWEEN_CHECKS = 256,
};

// What one thread at a time scans with.
struct sampler_workspace {
    bool is_taken;
    struct python_scan scan;
    struct python_memo memo;
    u64 readable[CHECKED_PAGES]; // pages that were, a moment ago
    u32 checked_at;              // the count of unmappings
    u32 scans;
};

static struct python_target python;          // whose `minor` is 0 if there is none to read
static struct sampler_workspace *workspaces; // as many as there are lanes

// A thread's own frames stay put while it allocates. The check is for a library such as greenlet,
// which allocates in the middle of exchanging them.
static inline bool python_fetch(struct python_scan *scan, void *to, __u32 size, __u64 address)
{
    struct sampler_workspace *workspace = scan->source;
    if (address < SMALLEST_PAGE || address > INT64_MAX)
        return false;
    for (u64 page = address & -SMALLEST_PAGE; page < address + size; page += SMALLEST_PAGE) {
        u64 *slot = &workspace->readable[page / SMALLEST_PAGE % CHECKED_PAGES];
        if (*slot != page && !is_readable(page))
            return false;
        *slot = page;
    }
    __builtin_memcpy(to, (const void *)address, size);
    return true;
}

static inline struct python_memo *python_memo(struct python_scan *scan)
{
    return &((struct sampler_workspace *)scan->source)->memo;
}

static struct sampler_workspace *take_workspace(void)
{
    for (u32 tried = 0; tried < bulletin->lane_count; tried++)
        if (SWAP(workspaces[tried].is_taken, false, true))
            return &workspaces[tried];
    return NULL;
}

// Returns how many there were.
static size_t add_python_frames(struct letter *letter)
{
    struct sampler_workspace *workspace = take_workspace();
    if (!workspace)
        return 0;
    struct python_scan *scan = &workspace->scan;
    u32 era = LOAD(unmappings);
    if (workspace->checked_at != era || ++workspace->scans % SCANS_BETWEEN_CHECKS == 0)
        memset(workspace->readable, 0, sizeof workspace->readable);
    workspace->checked_at = era;
    scan->source = workspace;
    scan->target = python;
    python_scan_begin(scan, self.pid ^ first_stack_top, self.tid, (u64)pthread_self());
    bool goes_on = python_try_thread(scan, (u64)PyGILState_GetThisThreadState());
    while (goes_on) {
        goes_on = letter_room(letter) > 2 * (ptrdiff_t)sizeof scan->notes
                      ? python_scan_step(scan)
                      : python_finish(scan, PYTHON_TOO_DEEP);
        if (!goes_on || scan->size >= PYTHON_NOTES_FULL) {
            letter_add(letter, PART_PYTHON_NOTES, scan->notes, scan->size);
            scan->size = 0;
        }
    }
    size_t count = scan->count;
    STORE(workspace->is_taken, false);
    return count;
}

// A number that tells this build of Python from others, or 0 if the program has none.
static u64 python_key(void)
{
    bool is_there = _PyRuntime && PyCode_Type && PyGILState_GetThisThreadState;
    return is_there ? (u64)_PyRuntime - (u64)PyGILState_GetThisThreadState : 0;
}

// The recorder knows the layouts. The first process of each build waits a moment for its answer.
static void learn_python(u64 key)
{
    if (!(workspaces = uninherited_memory(bulletin->lane_count * sizeof *workspaces)))
        return;
    struct patience patience = {0};
    u64 deadline = time_now() + PATIENCE;
    do {
        for (size_t i = 0; i < HEAP_PYTHONS; i++) {
            if (LOAD(bulletin->pythons[i].key) != key)
                continue;
            python = bulletin->pythons[i].target;
            python.runtime = (u64)_PyRuntime;
            python.code_type = (u64)PyCode_Type;
            return;
        }
    } while (wait_for_recorder(&patience) && time_now() < deadline);
}
