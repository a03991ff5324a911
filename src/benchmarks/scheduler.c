// Entering the kernel, switching between two tasks, and scheduling hundreds.
#include "base/file.h"
#include "benchmarks/trial.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SYSCALL_LOOPS = 500000,
    PIPE_LOOPS = 20000,
    MESSAGING_LOOPS = 100,
    GROUPS = 10,
    GROUP_SIZE = 20, // senders, and as many receivers
    MESSAGE_SIZE = 100,
};

static const char *tasks_of(const struct bench_request *request)
{
    return request->threaded ? "threads" : "processes";
}

// ---- A system call

static struct error *call_kernel(void *context, u64 loops, double *cost)
{
    u64 start = own_time();
    for (u64 i = 0; i < loops; i++)
        syscall(SYS_getppid);
    *cost = (double)MAX(own_time() - start, 1) / (double)loops;
    return NULL;
}

struct error *bench_syscall(const struct bench_request *request, bench_results *results)
{
    u64 loops = request->loops ?: SYSCALL_LOOPS;
    struct bench_result *result =
        result_add(results, request, 1, xasprintf("Executed %" PRIu64 " getppid() calls", loops));
    return result_measure(result, request, call_kernel, NULL, result->operations = loops);
}

// ---- Channels

struct pipe_pair {
    int from, to;
};

typedef VEC(struct pipe_pair) channel_vec;

static void channels_close(channel_vec *channels)
{
    vec_each (channel, channels) {
        close(channel->from);
        close(channel->to);
    }
    vec_free(channels);
}

static struct error *channels_open(channel_vec *channels, size_t count, bool pipes)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    for (int ends[2]; channels->count < count;
         vec_push(channels, (struct pipe_pair){ends[0], ends[1]}))
        if ((pipes ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) != 0)
            return error_remedy(error_errno(errno, "cannot open %zu descriptors", 2 * count),
                                "Ask for fewer groups, or raise 'ulimit -Hn'.");
    return NULL;
}

// Returns 0 or an errno.
static int receive(const struct pipe_pair *channel, char *message, size_t size)
{
    for (ssize_t got; size; size -= MAX(got, 0))
        if ((got = read(channel->from, message, size)) <= 0 && (!got || errno != EINTR))
            return got ? errno : EPIPE;
    return 0;
}

struct pipe_end {
    const struct pipe_pair *in, *out;
    u64 loops;
    bool serves;
};

struct pipe_test {
    const struct bench_request *request;
    const int_vec *cpus;
    channel_vec channels;
};

static void pipe_test_deinit(struct pipe_test *pipe_test)
{
    channels_close(&pipe_test->channels);
}

static struct error *play(struct worker_pool *worker_pool, u64 operations, double *cost)
{
    u64 elapsed;
    worker_pool_start(worker_pool);
    TRY(worker_pool_finish(worker_pool, &elapsed));
    *cost = (double)elapsed / (double)operations;
    return NULL;
}

// ---- There and back through two pipes

static int bounce(void *argument)
{
    const struct pipe_end *pipe_end = argument;
    char ball[sizeof(int)] = {0};
    int failure = 0;
    for (u64 i = 0; !failure && i < pipe_end->loops; i++)
        failure = pipe_end->serves ? write_all(pipe_end->out->to, ball, sizeof ball) ?: receive(pipe_end->in, ball, sizeof ball)
                                : receive(pipe_end->in, ball, sizeof ball) ?: write_all(pipe_end->out->to, ball, sizeof ball);
    return failure;
}

static struct error *play_pipe(void *context, u64 loops, double *cost)
{
    const struct pipe_test *pipe_test = context;
    const struct pipe_pair *pipes = pipe_test->channels.items;
    struct pipe_end server = {pipes, pipes + 1, loops, true}, returner = {pipes + 1, pipes, loops};
    scoped(worker_pool_deinit) struct worker_pool worker_pool = {pipe_test->request->threaded};
    TRY(worker_pool_add(&worker_pool, *pipe_test->cpus->items, bounce, &server));
    TRY(worker_pool_add(&worker_pool, *vec_last(pipe_test->cpus), bounce, &returner));
    return play(&worker_pool, loops, cost);
}

// Left alone, the two would sometimes share a CPU and sometimes not, with very different results.
struct error *bench_pipe(const struct bench_request *request, bench_results *results)
{
    u64 loops = request->loops ?: PIPE_LOOPS;
    struct bench_result *result = result_add(
        results, request, request->cpus_chosen ? 2 : 1,
        xasprintf("Executed %" PRIu64 " pipe operations between two %s", loops, tasks_of(request)));
    scoped(pipe_test_deinit) struct pipe_test pipe_test = {request, &result->cpus};
    TRY(channels_open(&pipe_test.channels, 2, true));
    return result_measure(result, request, play_pipe, &pipe_test, result->operations = loops);
}

// ---- Groups in which every sender writes to every receiver

static int send_messages(void *argument)
{
    const struct pipe_end *pipe_end = argument;
    char message[MESSAGE_SIZE] = {0};
    int failure = 0;
    for (u64 i = 0; !failure && i < pipe_end->loops * GROUP_SIZE; i++)
        failure = write_all(pipe_end->out[i % GROUP_SIZE].to, message, sizeof message);
    return failure;
}

static int receive_messages(void *argument)
{
    const struct pipe_end *pipe_end = argument;
    char message[MESSAGE_SIZE];
    int failure = 0;
    for (u64 i = 0; !failure && i < pipe_end->loops * GROUP_SIZE; i++)
        failure = receive(pipe_end->in, message, sizeof message);
    return failure;
}

static struct error *play_messaging(void *context, u64 loops, double *cost)
{
    const struct pipe_test *pipe_test = context;
    size_t count = pipe_test->channels.count;
    autofree struct pipe_end *parties = xcalloc(count, sizeof *parties);
    scoped(worker_pool_deinit) struct worker_pool worker_pool = {pipe_test->request->threaded};
    for (size_t i = 0; i < count; i++) {
        const struct pipe_pair *own = &pipe_test->channels.items[i];
        parties[i] = (struct pipe_end){own, own - i % GROUP_SIZE, loops};
        TRY(worker_pool_add(&worker_pool, -1, receive_messages, &parties[i]));
        TRY(worker_pool_add(&worker_pool, -1, send_messages, &parties[i]));
    }
    return play(&worker_pool, count * GROUP_SIZE * loops, cost);
}

// Spreading the tasks over the CPUs is part of what is measured, so they are not pinned singly.
struct error *bench_messaging(const struct bench_request *request, bench_results *results)
{
    u64 loops = request->loops ?: MESSAGING_LOOPS, groups = request->groups ?: GROUPS;
    struct bench_result *result = result_add(
        results, request, SIZE_MAX,
        xasprintf("%d sender and receiver %s per group\n%" PRIu64 " groups == %" PRIu64 " %s run",
                  GROUP_SIZE, tasks_of(request), groups, groups * 2 * GROUP_SIZE,
                  tasks_of(request)));
    result->operations = groups * GROUP_SIZE * GROUP_SIZE * loops;
    scoped(pipe_test_deinit) struct pipe_test pipe_test = {request};
    TRY(channels_open(&pipe_test.channels, groups * GROUP_SIZE, request->pipes));
    return result_measure(result, request, play_messaging, &pipe_test, loops);
}
