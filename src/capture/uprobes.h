// Keeps probes in programs firing in every thread and process that inherits them.
//
// The kernel leaves a probe in an address space only while some event's `hw.target` task has that
// space (uprobe_perf_filter). But at a switch between relatives with the same inherited events, it
// swaps their whole sets instead of stopping one and starting the other
// (perf_event_context_sched_out), and the targets go along. When one of the two exits, the other is
// left with events whose target is dead, and its next hit removes the probe.
#pragma once

#include "capture/target.h"
#include "events/event.h"

// Zero-initialise it.
struct uprobe_guard {
    u32_vec events; // the indices of those that are probes in programs
    int_vec fds;
    size_t processes;
    bool is_everywhere;
};

void uprobe_guard_init(struct uprobe_guard *guard, const struct event_list *events);
// Call this before opening the events on a thread whose children are to inherit them.
void uprobe_guard_thread(struct uprobe_guard *guard, const struct event_list *events,
                         struct target_thread thread, struct notes *notes);
void uprobe_guard_close(struct uprobe_guard *guard);
