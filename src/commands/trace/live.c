// Tracing what runs now.
#include "base/clock.h"
#include "capture/formats.h"
#include "commands/trace/session.h"
#include "host/interrupt.h"
#include "host/tasks.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#define ROUND (25 * MILLISECOND)
// On a terminal, a call that has lasted this long is shown without waiting for its return.
#define PATIENCE (20 * MILLISECOND)
#define BACKLOG (256 * MIB)
#define BATCH (128 * KIB)
#define FAREWELL_MILLISECONDS 500

struct live {
    struct watcher watcher;
    const struct trace_settings *settings;
    struct notes *notes;
    struct trace_source source;
    struct recorder recorder;
    struct tracepoints formats;
    struct trace_session session;
    bool to_terminal, to_pipe;
    i32 last_sought; // the thread whose name was last looked for in /proc
    struct error *error;
};

static void live_deinit(struct live *live)
{
    trace_session_deinit(&live->session);
    tracepoints_deinit(&live->formats);
    recorder_deinit(&live->recorder);
    trace_source_close(&live->source);
    error_free(live->error);
}

// ---- Output

// False if we have been told to stop, and the reader does not read.
static bool wait_for_room(int fd)
{
    struct pollfd waits[] = {{fd, POLLOUT}, {interrupt_fd(), POLLIN}};
    while (!waits[0].revents && !interrupted())
        poll(waits, ARRAY_SIZE(waits), -1);
    return waits[0].revents || poll(waits, 1, FAREWELL_MILLISECONDS) > 0;
}

// A pipe gets whole lines in pieces that it takes at once, so that no write can block, and the
// command's own output never lands inside a line.
static void flush(struct live *live)
{
    struct output *out = &live->session.out;
    for (size_t done = 0, size; live->to_pipe && done < out->text.size && !out->failure;
         done += size) {
        const char *start = out->text.data + done;
        size = MIN(out->text.size - done, PIPE_BUF);
        const char *last = memrchr(start, '\n', size);
        size = last ? (size_t)(last + 1 - start) : size;
        out->failure = wait_for_room(out->fd) ? write_all(out->fd, start, size) : EPIPE;
    }
    out->text.size = live->to_pipe ? 0 : out->text.size;
    output_flush(out);
}

// ---- Names that no record brings

static void name_from_proc(struct tasks *tasks, struct thread *thread)
{
    autofree char *name = task_name(thread->tid);
    if (name) {
        thread->comm = intern_text(&tasks->comms, name);
        thread->named = true;
    }
}

// The recorder describes processes once their events are on, and by then a short one has gone.
static void name_running_processes(struct tasks *tasks)
{
    autovec int_vec pids = {0};
    processes_running(&pids);
    vec_each (pid, &pids)
        name_from_proc(tasks, tasks_thread(tasks, *pid, *pid));
}

// Such as a thread that began on a CPU that is not watched, or whose records were lost.
static void name_stranger(struct live *live, struct thread *thread)
{
    if (likely(thread->named) || thread->tid <= 0 || thread->tid == live->last_sought)
        return;
    live->last_sought = thread->tid;
    name_from_proc(&live->recorder.stream.tasks, thread);
}

// ---- Watching

static struct error *begin(struct watcher *watcher, struct recorder *recorder)
{
    struct live *live = (struct live *)watcher;
    struct trace_session *session = &live->session;
    TRY(load_formats(&live->formats, &recorder->request->events));
    TRY(trace_session_open(session, live->settings, &live->source.choice, &recorder->stream,
                           &live->formats, live->notes));
    session->follower.copier = &recorder->copier;
    struct stat status;
    live->to_terminal = isatty(session->out.fd);
    live->to_pipe = fstat(session->out.fd, &status) == 0 && S_ISFIFO(status.st_mode);
    if (recorder->target.kind == TARGET_CPUS)
        name_running_processes(&recorder->stream.tasks);
    if (recorder->request->feeder || !session->follower.view ||
        !traces_calls(&live->settings->selection))
        return NULL;
    vec_each (thread, &recorder->target.threads)
        if (thread == recorder->target.threads.items || thread->pid != thread[-1].pid)
            descriptors_survey(&session->follower.descriptors, thread->pid);
    return NULL;
}

// The file takes its name once the command has started, so that it can be followed as it grows.
static void end_round(struct live *live)
{
    struct trace_session *session = &live->session;
    u64 settled = live->recorder.drain.settled;
    live->error = new_file_publish(&session->out.file, live->notes);
    if (live->to_terminal && settled > PATIENCE)
        follower_catch_up(&session->follower, settled - PATIENCE);
    flush(live);
}

static void see(struct watcher *watcher, const struct moment *moment)
{
    struct live *live = (struct live *)watcher;
    struct trace_session *session = &live->session;
    const u32_vec *roles = &live->source.roles;
    if (live->error || session->out.failure)
        return;
    u32 event = moment->record.type == PERF_RECORD_SAMPLE ? moment->sample.event->index : NO_ID;
    if (event != NO_ID)
        name_stranger(live, moment->thread);
    follower_see(&session->follower, moment,
                 event < roles->count ? roles->items[event] : ROLE_HIDDEN);
    if (moment->record.type == RECORD_FINISHED_ROUND)
        end_round(live);
    else if (session->out.text.size >= BATCH)
        flush(live);
    if (follower_has_had_enough(&session->follower))
        watcher->wish = WATCHER_LEAVES;
    else if (live->error || session->out.failure)
        watcher->wish = WATCHER_SITS_OUT;
}

struct error *trace_live(struct invocation *call, struct trace_settings *settings)
{
    struct record_request *request = &settings->request;
    struct trace_selection *selection = &settings->selection;
    scoped(live_deinit) struct live live = {
        .watcher = {.begin = begin, .see = see, .round = ROUND, .backlog = BACKLOG},
        .settings = settings,
        .notes = call->notes,
    };
    live.watcher.names_kernel = selection->events.count || selection->faults;
    live.watcher.names_nothing = !live.watcher.names_kernel && !request->sampling.call_graph;
    TRY(trace_source_open(&live.source, selection, request, false, call->notes));
    request->owns_stdout = streq(trace_session_path(settings) ?: "", "-");
    live.recorder.watcher = &live.watcher;
    TRY(recorder_run(&live.recorder, request, call->words, call->whole_line, call->notes));
    TRY(take(live.error));
    call->status = live.recorder.status;
    u64 lost = trace_session_conclude(&live.session);
    flush(&live);
    if (lost && !live.session.out.failure)
        note_warning(call->notes,
                     "%" PRIu64 " events came faster than they were read, and were lost.\n"
                     "Choose fewer with -e, write to a file with -o, or use a larger -m.",
                     lost);
    return output_close(&live.session.out);
}
