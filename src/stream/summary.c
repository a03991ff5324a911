#include "stream/summary.h"

#include <assert.h>

void summary_destroy(struct summary *summary)
{
    if (!summary)
        return;
    vec_free(&summary->rows);
    vec_free(&summary->tasks);
    interner_deinit(&summary->texts);
    map_deinit(&summary->values);
    map_deinit(&summary->keys);
    free(summary);
}

void summary_set_label(struct summary *summary, u32 set, const char *key, const char *value)
{
    u32 id = intern(&summary->texts, key);
    map_set(&summary->keys, id, id);
    map_set(&summary->values, pair_key(set, id), intern(&summary->texts, value));
}

bool summary_has_label(const struct summary *summary, const char *key)
{
    return map_get(&summary->keys, interner_find(&summary->texts, key, strlen(key))) != NO_ID;
}

const char *summary_label(const struct summary *summary, const struct sample *sample,
                          const char *key)
{
    u32 set = summary->tasks.items[summary_row(summary, sample)->task].labels;
    u32 value =
        map_get(&summary->values, pair_key(set, interner_find(&summary->texts, key, strlen(key))));
    return value == NO_ID ? "" : interned(&summary->texts, value);
}

struct thread *summary_apply(struct summary *summary, struct sample *sample,
                             struct process *process)
{
    assert(sample->cgroup < summary->rows.count);
    const struct summary_row *row = summary_row(summary, sample);
    struct thread *thread = &summary->tasks.items[row->task].thread;
    const char *cgroup = summary_label(summary, sample, LABEL_CGROUP);
    const char *cmdline = summary_label(summary, sample, LABEL_CMDLINE);
    process->cgroup = *cgroup ? cgroup : NULL;
    process->cmdline = *cmdline ? cmdline : NULL;
    thread->process = process;
    sample->pid = thread->pid;
    sample->tid = thread->tid;
    sample->repeats = row->repeats;
    return thread;
}
