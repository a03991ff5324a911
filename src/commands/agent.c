#include "base/parse.h"
#include "commands/agent/session.h"
#include "commands/cli/event_options.h"
#include "commands/cli/input_options.h"
#include "commands/cli/label_options.h"
#include "commands/cli/record_options.h"
#include "commands/cli/target_options.h"
#include "commands/input/sending.h"
#include "fleet/forwarder.h"
#include "host/cpus.h"
#include "host/permissions.h"
#include "store/store.h"

#include <linux/capability.h>
#include <malloc.h>
#include <unistd.h>

#define INTERVAL_MIN (100 * MILLISECOND)
#define INTERVAL_MAX (600 * SECOND)
#define USUAL_INTERVAL (10 * SECOND)
// At so low a rate, waking up is most of the cost.
#define ROUND SECOND
#define LOOK_EVERY (50 * MILLISECOND)

enum {
    USUAL_FREQUENCY = 19, // a prime, so that it keeps step with no program's timer
    RING_MAX = 2 * MIB,
    RINGS_MAX = 24 * MIB, // of all CPUs together
    LARGE_BLOCK = 512 * KIB,
    BACKLOG = 16 * MIB,
};

struct agent_settings {
    struct record_request request;
    struct label_settings labels;
    u64 interval;
    enum frame_choice frames;
    bool lines;
    const char *store;
    struct store_limits limits;
    string_vec urls;
    const char *spool;
};

static struct error *option_interval(void *field, const char *text)
{
    u64 *interval = field;
    return parse_duration(text, interval) && *interval >= INTERVAL_MIN && *interval <= INTERVAL_MAX
               ? NULL
               : error_new("'%s' is not a time from 100ms to 10m", text);
}

static struct error *option_store_size(void *field, const char *text)
{
    u64 *size = field;
    return parse_size(text, size) && *size >= STORE_SIZE_MIN
               ? NULL
               : error_new("'%s' is not a size such as 500M or 2G, of 64K at least", text);
}

static struct error *option_store_age(void *field, const char *text)
{
    u64 *age = field;
    return parse_duration(text, age) && *age >= SECOND &&
                   !strchr("0123456789", text[strlen(text) - 1])
               ? NULL
               : error_new("'%s' is not a time such as 12h or 30d, of 1s at least", text);
}

#define SETTINGS struct agent_settings
static const struct option options[] = {
    OPTION_PARSED('F', "freq", request.sampling.frequency, "HZ",
                  "Samples a second of CPU time (19)", option_positive),
    OPTION_FLAG(0, "wall", request.waiting.wall, "Also profile the time that threads wait"),
    OPTION_PARSED(0, "interval", interval, "TIME", "Write a profile this often (10s)",
                  option_interval),
    OPTION_GROUP(label_options, labels, NULL),
    OPTION_FLAG(0, "lines", lines,
                "Keep native code's source lines and inlined calls, which takes more memory"),
    OPTION_FRAMES(frames),
    OPTION_PARSED('m', "mmap-pages", request.sampling.ring_size, "SIZE",
                  "The kernel's buffer for each CPU, in pages or as in 8M", option_ring_size),
    OPTION(0, "store", store, "DIR",
           "Keep the profiles in DIR (/var/lib/stethos/store; if not root, "
           "~/.local/state/stethos/store)"),
    OPTION_PARSED(0, "store-size", limits.size, "SIZE", "Delete the oldest beyond this size (1G)",
                  option_store_size),
    OPTION_PARSED(0, "store-age", limits.age, "TIME", "Delete those older than this (14d)",
                  option_store_age),
    OPTION_PARSED(0, "to", urls, "URL",
                  "Send the profiles to clickhouse://HOST:PORT/DATABASE, pyroscope+http://... or "
                  "otlp+http://..., and keep no store unless --store is given; may be repeated",
                  option_url),
    OPTION(0, "spool", spool, "DIR",
           "Where they wait to be sent (in the --store, or else beside the usual one)"),
    OPTION_VERBOSITY,
    OPTION_GROUP(target_options, request.target, "What to profile, if not every CPU or a command"),
    OPTION_REFUSED(0, "off-cpu", "Use --wall, and read the waits alone with -e offcpu-time."),
    OPTION_REFUSED('e', "event", "The agent samples CPU time. Use 'stethos record' for others."),
    {0},
};

static void settings_deinit(struct agent_settings *settings)
{
    event_list_free(&settings->request.events);
    string_vec_free(&settings->urls);
}

static struct error *open_store(destination_vec *destinations, struct invocation *call,
                                const struct agent_settings *settings)
{
    autofree char *path = settings->store ? xstrdup(settings->store) : state_directory("store");
    struct profile_destination *store;
    TRY(store_open(path, settings->limits, call->notes, &store));
    vec_push(destinations, store);
    console_say(call->console, "[ stethos agent: keeping profiles in %s ]", path);
    return NULL;
}

static struct error *open_destinations(destination_vec *destinations, struct invocation *call,
                                       const struct agent_settings *settings)
{
    if (settings->spool && !settings->urls.count)
        return usage_error(call, error_new("--spool needs --to"));
    if (settings->store || !settings->urls.count)
        TRY(open_store(destinations, call, settings));
    else if (settings->limits.size || settings->limits.age)
        return usage_error(call, error_new("with --to, --store-size and --store-age need --store"));
    autofree char *spools = settings->spool   ? xstrdup(settings->spool)
                            : settings->store ? xasprintf("%s/spool", settings->store)
                                              : state_directory("spool");
    vec_each (url, &settings->urls) {
        struct profile_destination *forwarder;
        const char *shown;
        TRY(forwarder_open(*url, spools, call->notes, &forwarder, &shown));
        vec_push(destinations, forwarder);
        console_say(call->console, "[ stethos agent: sending profiles to %s ]", shown);
    }
    return NULL;
}

static struct error *close_destinations(destination_vec *destinations)
{
    struct error *error = NULL;
    vec_each (destination, destinations)
        error = error_first(error, (*destination)->close(*destination));
    return error;
}

// A service has CAP_SYS_ADMIN only to open events where perf_event_paranoid is above 2. Those of
// whole CPUs are all open by now, and no other thread has started.
static struct error *shed_privileges(const struct live_session *live)
{
    struct permissions permissions = permissions_read();
    bool is_spare = geteuid() && live->target.kind == TARGET_CPUS &&
                    permissions_capable(&permissions, CAP_PERFMON);
    return is_spare ? permissions_give_up(CAP_SYS_ADMIN) : NULL;
}

static void say_total(struct invocation *call, const struct agent_session *session)
{
    console_say(call->console,
                "[ stethos agent: handed over %" PRIu64 " profile%s: %" PRIu64 " samples, %" PRIu64
                " ns ]",
                session->profiles, session->profiles == 1 ? "" : "s", session->total.samples,
                session->total.period);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct agent_settings settings = {
        .request.sampling = {.usual_frequency = USUAL_FREQUENCY, .call_graph = CALL_GRAPH_DWARF},
        .interval = USUAL_INTERVAL,
    };
    TRY(record_parse(call, &settings, &settings.request));
    if (!settings.request.waiting.wall)
        settings.request.sampling.locked_max = MIN((u64)cpus_present() * RING_MAX, RINGS_MAX);
    // A clock weighs the same on every machine, and leaves the hardware's counters to others.
    TRY(option_events(&settings.request.events, "cpu-clock"));
    settings.request.waiting.no_wakers = true;
    // Left to itself, glibc comes to keep large blocks in its heap, where they stay resident.
    mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK);
    struct live_options how = {.round = MIN(ROUND, settings.interval),
                               .look_every = LOOK_EVERY,
                               .backlog = BACKLOG,
                               .shown_frames = settings.frames ?: FRAMES_LANGUAGE};
    scoped(live_session_deinit) struct live_session live = {0};
    TRY(live_session_open(&live, &settings.request, call->words, how, call->notes));
    TRY(shed_privileges(&live));
    live.stream.frames.detail = (struct frame_detail){settings.lines, settings.lines};
    live.stream.images.is_lean = !settings.lines;

    autovec destination_vec destinations = {0};
    struct agent_session session = {&live, &settings.labels.labelling, &destinations,
                                    settings.interval, call->notes};
    struct error *error = open_destinations(&destinations, call, &settings);
    if (!error && !(error = agent_session_run(&session)))
        say_total(call, &session);
    call->status = live.status;
    return error_first(error, close_destinations(&destinations));
}

static const struct command agent = {
    .name = "agent",
    .group = GROUP_MEASURE,
    .summary = "Profile all the time, to look back at any minute later",
    .usage = "[OPTION]...\n"
             "[OPTION]... -p PID | --tree PID | -G CGROUP\n"
             "[OPTION]... -- COMMAND [ARGUMENT]...",
    .description =
        "Samples the machine, or a target, at a low rate until it is stopped. Every ten seconds\n"
        "it writes a profile, labelled with host, service, process, cgroup, container and unit.\n"
        "Commands that read recordings take its store as -i DIR, with --time, --since and --where.",
    .examples = "stethos agent --store /srv/profiles --label region=eu\n"
                "stethos flame -i /srv/profiles --time 03:12,03:13 --where service=api\n"
                "stethos view -i /srv/profiles --since 1d          # CPU by service over time\n"
                "stethos diff -i /srv/profiles version=41 version=42\n"
                "stethos agent --to clickhouse://db:8123/stethos   # and read that with -i",
    .options = options,
    .operands = OPERANDS_COMMAND,
    .run = run,
};
COMMAND(agent);
