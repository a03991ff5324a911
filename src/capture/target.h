// What to measure: a command, running tasks, or whole CPUs. One set of rules for every command.
//
//     scoped(target_deinit) struct target target = {0};
//     TRY(target_resolve(&target, &settings.target, *argv != NULL, notes));
//     if (*argv) {
//         TRY(workload_prepare(&workload, argv, false));
//         target_set_command(&target, workload.pid);
//     }
//
// A command that is given together with another target is not measured, and only sets the duration.
// With neither, the target is every CPU.
#pragma once

#include "base/error.h"
#include "base/notes.h"
#include "capture/lifelines.h"

#include <sys/types.h>

// As it was typed. Zero-initialise it; commands/cli/target_options.h fills it in.
struct target_request {
    const char *pids, *tids; // "12,34"
    const char *trees;       // the same, for processes with all their descendants
    const char *user;
    const char *cpus;    // "0-3,8"
    const char *cgroups; // one for all the events, or one for each in turn
    bool all_cpus;
    bool every_thread; // all that are running, each by itself
};

enum target_kind {
    TARGET_COMMAND,
    TARGET_TASKS, // -p, -t, --tree, -u
    TARGET_CPUS,  // -a, -C, -G
};

struct target_thread {
    pid_t pid, tid;
};

struct target_cgroup {
    char *name; // "" for an event that is to have none
    int fd;
};

struct target {
    enum target_kind kind;
    struct target_request request;
    int_vec cpus;                      // those chosen with -C, else all that are online
    VEC(struct target_thread) threads; // by pid, then tid; none for TARGET_CPUS
    int_vec pids, tids;                // as named with -p and -t
    int_vec family;                    // those named with --tree, and their living descendants
    uid_t user;                        // if request.user
    VEC(struct target_cgroup) cgroups;

    int fd; // poll this, and when it is readable ask target_has_ended(); -1 unless tasks were named
    int_vec watches;
    bool has_ticker; // among those
    struct lifelines lifelines;
    // The descendants that those named with -p had already, which are not measured; and the CPU
    // time that each of either had used by then.
    int_vec bystanders;
    u64_vec bystander_times, pid_times;
};

// Whether it has -p, -t or --tree; and whether it has one of those or -u.
bool target_names_tasks(const struct target_request *request);
bool target_chooses_tasks(const struct target_request *request);

// Refuses, by name, a CPU, user or cgroup that is wrong. A task that does not exist is skipped with
// a warning, unless no other is left.
MUST_CHECK struct error *target_resolve(struct target *target, const struct target_request *request,
                                        bool has_command, struct notes *notes);
// Names the process that a TARGET_COMMAND is. Other kinds ignore it.
void target_set_command(struct target *target, pid_t pid);
// Lists the threads again, and returns how many are new.
size_t target_rescan(struct target *target);
// Fills a BPF program's list of tasks, to which a hook already adds the children of listed ones.
// Calls `list` to add the target's threads, and again for any that were forked before their parents
// had been added.
MUST_CHECK struct error *target_enlist(struct target *target,
                                       struct error *(*list)(const struct target *, const void *),
                                       const void *context);
// Adds the processes that run now and are measured, whether they were named or have inherited that.
void target_list_processes(struct target *target, int_vec *pids);
// Adds the CPUs on which it may run as things are, in order. There is always one.
void target_list_allowed_cpus(const struct target *target, int_vec *cpus);
// From now on, --tree also lasts as long as any later descendant does.
void target_tie_lifelines(struct target *target);
// Warns, and names --tree, if children that -p leaves out have done more than the processes it
// names.
void target_check_bystanders(const struct target *target, struct notes *notes);
// Whether all of a process's threads are wanted, and not just some that -t named.
bool target_has_process(const struct target *target, pid_t pid);
// Whether everything named with -p, -t and --tree has ended. Never blocks.
bool target_has_ended(struct target *target);
// Once it has ended, tells the user that this is why the recording ends.
void target_note_end(const struct target *target, struct notes *notes);
void target_deinit(struct target *target);
