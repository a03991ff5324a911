#include "views/text/quality.h"

#include "arch/decoder.h"
#include "base/clock.h"
#include "stream/heap_history.h"
#include "symbols/files/packages.h"
#include "symbols/jit/runtimes.h"
#include "unwind/step.h"
#include "views/escape.h"
#include "views/words.h"

#include <math.h>

// Shares below this many per cent are normal, and get no advice.
#define NOTABLE 1.0
#define OVERHEAD_NOTABLE 5.0

// The advice that names options, which OProfile's commands lack or use for something else.
struct advice {
    const char *lost, *throttled, *deep_stacks, *kernel_names, *file_names, *slower, *faster;
};

static const struct advice usual_advice = {
    .lost = "record with a larger -m, or sample less often",
    .throttled = "lower -F, or raise kernel.perf_event_max_sample_rate",
    .deep_stacks = "record with a larger -m",
    .kernel_names = "run as root, or name its symbols with --kallsyms",
    .file_names = "install its debug symbols, or point --symfs at a copy that has them",
    .slower = "lower -F",
    .faster = "raise -F, or record for longer",
};

static const struct advice oprofile_advice = {
    .lost = "give operf's --events a higher count",
    .throttled = "give operf's --events a higher count, or raise kernel.perf_event_max_sample_rate",
    .deep_stacks = "they are deeper still",
    .kernel_names = "run operf as root",
    .file_names = "install its debug symbols",
    .slower = "give operf's --events a higher count",
    .faster = "give operf's --events a lower count",
};

static u64 sampling_time(const struct quality *quality)
{
    return quality->facts.running ?: quality->last_time - quality->first_time;
}

static double lost_share(const struct quality *quality)
{
    u64 lost = quality_lost(quality);
    return percent(lost, lost + quality->samples + quality->facts.skipped);
}

// Some kernels count a sample as lost if its timer fired too late, which no buffer would mend.
static const char *advice_on_losses(const struct quality *quality, const struct advice *advice)
{
    return quality->asked_rate && !quality->lost_records && advice == &usual_advice
               ? "no buffer was seen to fill, so sample less often"
               : advice->lost;
}

static double throttled_share(const struct quality *quality)
{
    u64 whole = sampling_time(quality);
    return percent(MIN(quality->throttled_time, whole), whole);
}

static double truncated_share(const struct quality *quality)
{
    return percent(quality->truncated, quality->stacks);
}

static const u64 *walk_ends(const struct quality *quality)
{
    return quality->has_facts ? quality->facts.walk_ends : quality->walk_ends;
}

static double inferred_share(const struct quality *quality)
{
    u64 walks = 0;
    for (size_t end = 0; end < WALK_END_COUNT; end++)
        walks += walk_ends(quality)[end];
    return percent(quality->has_facts ? quality->facts.inferred : quality->inferred, walks);
}

static double unnamed_share(const struct quality *quality)
{
    return percent(quality->unnamed, quality->samples - quality->waits ?: quality->waits);
}

static double ambiguous_share(const struct quality *quality)
{
    return percent(quality->ambiguous, quality->samples - quality->waits ?: quality->waits);
}

static double unsampled_share(const struct quality *quality)
{
    return percent(quality->unsampled, quality->charged);
}

static double overhead_share(const struct quality *quality)
{
    return percent(quality->facts.copy_time, quality->facts.running);
}

// For a recording whose books were not kept, since they would show it.
static double hidden_share(const struct quality *quality)
{
    return quality->facts.charged ? 0 : percent(quality->facts.hidden, quality->facts.running);
}

static bool sampled_wakers(const struct quality *quality)
{
    return quality->shows_wakers && quality->facts.wait_flaws & WAKERS_ARE_SAMPLED;
}

static bool shared_counters(const struct quality *quality)
{
    return quality->facts.scheduled && quality->facts.scheduled < 995000; // millionths
}

static void put_share(struct buffer *out, const char *before, double share, const char *what)
{
    put_text(out, before);
    if (share > 0 && share < 0.05)
        put_format(out, "<0.1%% %s", what);
    else
        put_format(out, share > 0 ? "%.1f%% %s" : "%.0f%% %s", share, what);
}

// ---- The line

static void put_rate(struct buffer *out, u64 rate)
{
    if (!rate)
        return;
    put_text(out, " at ");
    put_grouped(out, rate);
    put_text(out, " Hz");
}

static void put_samples(struct buffer *out, const struct quality *quality)
{
    size_t listed = MIN(quality->event_count, RATED_EVENTS_MAX), rated = 0;
    for (size_t i = 0; i < listed; i++)
        rated += quality->events[i].rate > 0;
    bool is_mixed = rated && quality->event_count + (quality->waits > 0) > 1;
    put_counted(out, quality->samples, "sample");
    if (!is_mixed) {
        put_rate(out, rated ? quality->events[0].rate : 0);
        return;
    }
    for (size_t i = 0; i < listed; i++) {
        put_text(out, i ? ", " : " (");
        put_grouped(out, quality->events[i].samples);
        put_text(out, " of ");
        put_printable(out, quality->events[i].name);
        put_rate(out, quality->events[i].rate);
    }
    if (quality->waits) {
        put_text(out, ", ");
        put_counted(out, quality->waits, "wait");
    }
    put_text(out, listed < quality->event_count ? ", and more)" : ")");
}

static void put_waiting(struct buffer *out, const struct quality *quality)
{
    double stackless = percent(quality->waited_stackless, quality->waited);
    put_format(out, "; %.3f s of waiting", (double)quality->waited / SECOND);
    if (quality->facts.wait_flaws & WAITS_LACK_STACKS)
        put_text(out, ", stacks unknown");
    else if (stackless >= NOTABLE)
        put_format(out, ", %.0f%% with no stack", stackless);
}

static double kept_share(const struct quality *quality)
{
    const struct kept_share *kept = &quality->kept;
    return kept->is_mixed || !kept->period ? percent(kept->kept_samples, kept->samples)
                                           : percent(kept->kept_period, kept->period);
}

void put_kept_share(struct buffer *out, const struct quality *quality)
{
    put_printable(out, quality->shape);
    put_share(out, ": ", kept_share(quality), "left");
}

void put_quality_briefly(struct buffer *out, const struct quality *quality)
{
    put_samples(out, quality);
    put_share(out, "; ", lost_share(quality), "lost");
    if (!quality->is_summed)
        put_share(out, ", ", throttled_share(quality), "throttled");
    if (quality->stacks)
        put_share(out, ", ", truncated_share(quality), "truncated");
    if (quality->stacks && inferred_share(quality) >= NOTABLE)
        put_share(out, ", ", inferred_share(quality), "inferred");
    if (quality->knows_unnamed)
        put_share(out, ", ", unnamed_share(quality), "unnamed");
    if (quality->ambiguous)
        put_share(out, ", ", ambiguous_share(quality), "in doubt");
    if (quality->unsampled)
        put_share(out, ", ", unsampled_share(quality), "not sampled");
    if (overhead_share(quality) > OVERHEAD_NOTABLE)
        put_share(out, ", ", overhead_share(quality), "overhead");
    if (quality->waited)
        put_waiting(out, quality);
    if (shared_counters(quality) || quality->facts.skipped || sampled_wakers(quality))
        put_text(out, "; estimated");
    if (quality->dropped_profiles) {
        put_text(out, "; ");
        put_counted(out, quality->dropped_profiles, "profile");
        put_text(out, " dropped");
    }
    if (quality->damaged_records) {
        put_text(out, "; skipped ");
        put_counted(out, quality->damaged_records, "damaged record");
    }
    if (quality->unknown_records) {
        put_text(out, "; skipped ");
        put_counted(out, quality->unknown_records, "unknown record");
    }
    if (quality->cut_short)
        put_text(out, quality->is_damaged ? "; the recording is damaged"
                                          : "; the recording was cut short");
    if (quality->path) {
        put_text(out, "; ");
        put_printable(out, quality->path);
    }
    if (quality->shape) {
        put_text(out, "; ");
        put_kept_share(out, quality);
    }
}

// ---- Causes and remedies

struct adviser {
    struct buffer *out;
    const struct quality *quality;
    const struct advice *advice;
    const char *indent;
};

// Starts the line about one figure, and returns where to write the rest.
static struct buffer *about(const struct adviser *adviser, const char *figure)
{
    put_format(adviser->out, "\n%s%s: ", adviser->indent, figure);
    return adviser->out;
}

static void put_culprit(struct buffer *out, const char *before, const struct image *image,
                        const char *after)
{
    put_text(out, before);
    put_printable(out, image && image->key.kind == IMAGE_JIT ? "JIT code"
                       : image                               ? image->name
                                                             : "a file");
    put_text(out, after);
}

static void advise_on_tables(struct buffer *out, const struct quality *quality, enum walk_end end)
{
    struct image *image = quality->most_cut;
    if (quality->runtime && quality->runtime->for_stacks) {
        put_text(out, quality->runtime->for_stacks);
    } else if (!image || image->key.kind == IMAGE_UNKNOWN) {
        put_text(out, "mostly in code that no recorded mapping covers");
    } else if (streq(image->name, RETURN_PROBE_NAME)) {
        put_text(out, "a return probe hides the callers of its function: record stacks without it");
    } else if (image->key.kind == IMAGE_JIT) {
        put_text(out, "mostly in JIT code that keeps no frame pointer: have its runtime keep one, "
                      "or write a jitdump with unwind data");
    } else if (end == WALK_BAD_FRAME) {
        put_culprit(
            out, "mostly in ", image,
            ", whose unwind tables lead to no caller: they are wrong, or it switches stacks");
    } else if (!zydis_available() || !capstone_available()) {
        put_culprit(out, "mostly in ", image,
                    ", which lacks unwind tables: install Zydis and Capstone, to do without them");
    } else {
        put_culprit(out, "mostly in ", image,
                    ", in code that has no unwind tables and whose frames could not be inferred: ");
        const char *package = image_debug_origin(image).package;
        if (package) {
            put_text(out, "they may be in ");
            put_printable(out, package);
        } else {
            put_text(out, "build it with -fasynchronous-unwind-tables, or its assembly with .cfi");
        }
    }
}

static void advise_on_stacks(const struct adviser *adviser)
{
    const struct quality *quality = adviser->quality;
    struct buffer *out = about(adviser, "Truncated");
    u64 copier = quality->has_facts ? MIN(quality->facts.copier, COPIER_OLD) : COPIER_UNASKED;
    const char *const for_depth[] = {
        [COPIER_UNASKED] = "record with plain -g",
        [COPIER_USED] = adviser->advice->deep_stacks,
        [COPIER_FORBIDDEN] = "as root, stacks of any depth are whole",
        [COPIER_UNSUPPORTED] = "deeper ones need BPF, which this kernel refused; -v says why",
        [COPIER_OLD] = adviser->advice->deep_stacks,
    };
    const char *const for_more[] = {
        [COPIER_UNASKED] = "'stethos record -g' copies that too, as root",
        [COPIER_USED] =
            "that is copied once the first such stack has been walked, so record for longer",
        [COPIER_FORBIDDEN] = "as root, that is copied too",
        [COPIER_UNSUPPORTED] = "copying that needs BPF, which this kernel refused; -v says why",
        [COPIER_OLD] = "copying that needs Linux 5.17",
    };
    const u64 *ends = walk_ends(quality);
    enum walk_end worst = WALK_COPY_ENDED;
    for (enum walk_end end = worst; end < WALK_END_COUNT; end++)
        worst = ends[end] > ends[worst] ? end : worst;
    if (worst == WALK_NO_COPY) {
        put_text(out, "the stack was not in memory, as during exec or while it is paged in");
    } else if (worst == WALK_TOO_DEEP) {
        put_format(out, "stacks are deeper than the limit of %d frames", WALK_FRAMES_MAX);
    } else if (worst == WALK_NO_RULE || worst == WALK_BAD_FRAME) {
        advise_on_tables(out, quality, worst);
    } else if (worst == WALK_UNREADABLE) {
        put_text(out, "a runtime's frames could not be read, as when its process has just ended");
    } else if (worst == WALK_CHANGED) {
        put_text(out, "a runtime's frames had changed by the time that they were read");
    } else if (worst == WALK_NO_FILE) {
        put_culprit(out, "mostly in ", quality->most_cut,
                    quality->has_facts ? ", which could not be read while recording"
                                       : ", which was not found: point --symfs at a copy of it");
    } else if (worst == WALK_OTHER_STACK) {
        put_text(out, "the callers are on another stack, as with cgo or sigaltstack(): ");
        put_text(out, for_more[copier]);
    } else if (worst == WALK_RED_ZONE) {
        put_culprit(out, "", quality->most_cut,
                    " keeps its frame's address below the stack pointer: ");
        put_text(out, for_more[copier]);
    } else if (!quality->has_facts) {
        put_text(out, "perf copied too little stack: record with 'stethos record -g'");
    } else {
        size_t limit = quality->facts.stack_limit;
        put_format(out, "stacks outgrew the %zu %s copied: %s", limit < KIB ? limit : limit / KIB,
                   limit < KIB ? "bytes" : "KB", for_depth[copier]);
    }
}

static void advise_on_file(struct buffer *out, struct image *image, const char *otherwise)
{
    struct debug_origin origin = image_debug_origin(image);
    bool has_server = origin.server && !strstr(getenv("DEBUGINFOD_URLS") ?: "", origin.server);
    if (origin.package) {
        put_text(out, "install ");
        put_printable(out, origin.package);
    }
    if (has_server)
        put_format(out, "%sset DEBUGINFOD_URLS=%s", origin.package ? ", or " : "", origin.server);
    put_text(out, origin.package || has_server ? "; there is no need to record again" : otherwise);
}

static void advise_on_names(const struct adviser *adviser)
{
    struct image *image = adviser->quality->most_unnamed;
    struct buffer *out = about(adviser, "Unnamed");
    if (image_is_in_kernel(image)) {
        put_format(out, "mostly in the kernel: %s", adviser->advice->kernel_names);
    } else if (image->key.kind == IMAGE_JIT) {
        put_text(out, "mostly in JIT code that no perf map or jitdump covers");
    } else if (image->key.kind == IMAGE_VDSO) {
        put_text(out, "mostly in the vdso, which names only its entry points: see their callers");
    } else if (image->key.kind == IMAGE_FILE) {
        put_text(out, "mostly in ");
        put_printable(out, image->name);
        put_text(out, ": ");
        advise_on_file(out, image, adviser->advice->file_names);
    } else {
        put_text(out, "mostly at addresses that no recorded mapping covers");
    }
}

// A recording that has walked stacks and no frames of a runtime that we read was either made by
// another tool, or says why.
static void advise_on_runtime(const struct adviser *adviser)
{
    const struct quality *quality = adviser->quality;
    const struct runtime *runtime = quality->mute_runtime;
    struct buffer *out = about(adviser, "Unnamed");
    if (!runtime->is_read)
        put_format(out, "stethos does not read %s's frames", runtime->name);
    else if (!quality->unread_runtime && !(quality->has_facts && quality->facts.stack_limit))
        put_format(out, "'stethos record -g' reads %s's frames", runtime->name);
    else
        put_format(out, "%s's frames were not read", runtime->name);
    if (runtime->for_names)
        put_format(out, "; %s", runtime->for_names);
}

static void advise_on_unsampled(const struct adviser *adviser)
{
    static const char *const causes[] = {
        [UNSAMPLED_UNINTERRUPTED] = "the kernel had interrupts off, or was switching between tasks",
        [UNSAMPLED_IN_KERNEL] = "the time was in the kernel: run as root to sample there",
        [UNSAMPLED_SHORT_LIVES] = "threads ended before their timers fired: run as root",
        [UNSAMPLED_LOST] = "samples were lost",
        [UNSAMPLED_THROTTLED] = "sampling was throttled",
        [UNSAMPLED_MULTIPLEXED] = "events took turns on the counters: record fewer at once",
        [UNSAMPLED_BY_CHANCE] = "so small a shortfall can be the chance of sampling: ",
        [UNSAMPLED_IN_BPF] =
            "the kernel drops a counter's samples while BPF runs: use -e cpu-clock",
        [UNSAMPLED_NO_TICKER] =
            "brief threads are sampled only with BPF, by an event in no group or cgroup",
    };
    u64 cause = adviser->quality->facts.unsampled_cause;
    struct buffer *out = about(adviser, "Not sampled");
    put_text(out, cause < ARRAY_SIZE(causes) ? causes[cause] : "a newer stethos knows why");
    put_text(out, cause == UNSAMPLED_BY_CHANCE ? adviser->advice->faster : "");
}

static void advise_on_waits(const struct adviser *adviser)
{
    const struct quality *quality = adviser->quality;
    if (quality->facts.wait_flaws & WAITS_LACK_STACKS)
        put_text(about(adviser, "Waiting"),
                 "the kernel gives no stacks without privileges: run as root");
    else if (percent(quality->waited_stackless, quality->waited) >= NOTABLE)
        put_text(about(adviser, "Waiting"),
                 "threads were not seen to stop: they were new, or records were lost");
    if (quality->facts.wait_flaws & WAITS_LACK_WAKEUPS)
        put_text(about(adviser, "Waiting"),
                 "wake-ups were not traced, so the wait for a CPU after one counts as sleep");
    if (sampled_wakers(quality))
        put_text(about(adviser, "Estimated"),
                 "of threads that were woken over 1,000 times a second, each waker is known but "
                 "its callers were sampled");
}

static void advise_on_sampling(const struct adviser *adviser)
{
    const struct quality *quality = adviser->quality;
    const struct recorder_facts *facts = &quality->facts;
    if (facts->rate_limit)
        put_format(about(adviser, "Rate"),
                   "kernel.perf_event_max_sample_rate is %" PRIu64
                   ", below the usual rate; the kernel lowers it when samples take long",
                   facts->rate_limit);
    if (quality_lost(quality)) {
        put_counted(about(adviser, "Lost"), quality_lost(quality), "record");
        put_format(adviser->out, ": %s", advice_on_losses(quality, adviser->advice));
    }
    if (throttled_share(quality) >= NOTABLE)
        put_text(about(adviser, "Throttled"), adviser->advice->throttled);
    if (quality->unsampled)
        advise_on_unsampled(adviser);
    if (hidden_share(quality) >= NOTABLE)
        put_format(about(adviser, "Not sampled"),
                   "about %.0f%% of the time was in the kernel: run as root to sample there",
                   hidden_share(quality));
    if (overhead_share(quality) > OVERHEAD_NOTABLE)
        put_format(about(adviser, "Overhead"),
                   "copying stacks slowed the program, which its functions are not charged for: %s",
                   adviser->advice->slower);
    if (shared_counters(quality))
        put_format(about(adviser, "Estimated"),
                   "events shared counters and ran for as little as %.0f%% of the time",
                   (double)facts->scheduled / 10000);
    if (facts->skipped) {
        put_counted(about(adviser, "Estimated"), facts->skipped, "sample");
        put_text(adviser->out, " of very deep stacks skipped, and their weight given to the rest");
    }
}

// Those of a recording of heaps take the place of a runtime's notice, and bring their own label.
static bool has_heap_notices(const struct quality *quality)
{
    return starts_with(quality->unread_runtime ?: "", HEAP_NOTICE);
}

static void advise_on_unread(const struct adviser *adviser)
{
    const char *notice = adviser->quality->unread_runtime;
    if (!has_heap_notices(adviser->quality)) {
        put_printable(about(adviser, "Runtime"), notice);
        return;
    }
    scoped(string_vec_free) string_vec lines = {0};
    string_vec_split(&lines, notice, "\n");
    vec_each (line, &lines) {
        put_format(adviser->out, "\n%s", adviser->indent);
        put_printable(adviser->out, *line);
    }
}

static void advise_on_sums(const struct adviser *adviser)
{
    const struct quality *quality = adviser->quality;
    if (quality_lost(quality)) {
        put_counted(about(adviser, "Lost"), quality_lost(quality), "record");
        put_text(adviser->out, ", of any label: give the agent a larger -m, or a lower -F");
    }
    if (quality->dropped_profiles) {
        put_counted(about(adviser, "Dropped"), quality->dropped_samples, "sample");
        put_text(adviser->out, " in or just before these times, of any label, which an agent "
                               "could not store or send: its log says why");
    }
    if (truncated_share(quality) >= NOTABLE)
        put_text(about(adviser, "Truncated"), "'stethos record -g' on that program says why");
}

static void advise(const struct adviser *adviser)
{
    const struct quality *quality = adviser->quality;
    if (quality->is_summed) {
        advise_on_sums(adviser);
        return;
    }
    advise_on_sampling(adviser);
    if (truncated_share(quality) >= NOTABLE)
        advise_on_stacks(adviser);
    if (quality->knows_unnamed && unnamed_share(quality) >= NOTABLE)
        advise_on_names(adviser);
    if (quality->unread_runtime)
        advise_on_unread(adviser);
    if (quality->mute_runtime)
        advise_on_runtime(adviser);
    if (ambiguous_share(quality) >= NOTABLE)
        put_text(about(adviser, "In doubt"),
                 quality->has_facts ? "a perf map named addresses twice at once, and the later "
                                      "name is shown: have the runtime write a jitdump"
                                    : "a perf map names addresses twice, and the later name is "
                                      "shown: 'stethos record' sees when each came");
    if (quality->waited)
        advise_on_waits(adviser);
}

void put_remedies(struct buffer *out, const struct quality *quality, const char *indent)
{
    struct advice for_heaps = usual_advice;
    for_heaps.lost = "use a larger --interval, or leave a CPU for stethos";
    for_heaps.deep_stacks = "they are deeper still, or a coroutine's, of which less is copied";
    bool is_of_heaps = has_heap_notices(quality);
    advise(&(struct adviser){out, quality, is_of_heaps ? &for_heaps : &usual_advice, indent});
}

void put_remedies_for_oprofile(struct buffer *out, const struct quality *quality)
{
    advise(&(struct adviser){out, quality, &oprofile_advice, REMEDY_INDENT});
}

void put_quality(struct buffer *out, const struct quality *quality)
{
    put_quality_briefly(out, quality);
    put_remedies(out, quality, REMEDY_INDENT);
}

// ---- For programs

static void write_events(struct json *json, const struct quality *quality)
{
    json_open(json, "events", '[');
    for (size_t i = 0; i < MIN(quality->event_count, RATED_EVENTS_MAX); i++) {
        json_open(json, NULL, '{');
        json_string(json, "event", quality->events[i].name);
        json_u64(json, "samples", quality->events[i].samples);
        if (quality->events[i].rate)
            json_u64(json, "rate_hz", quality->events[i].rate);
        json_close(json, '}');
    }
    json_close(json, ']');
}

void write_quality(struct json *json, const char *key, const struct quality *quality)
{
    json_open(json, key, '{');
    json_u64(json, "samples", quality->samples);
    if (quality->event_count && quality->events[0].rate)
        json_u64(json, "rate_hz", quality->events[0].rate);
    if (quality->event_count > 1)
        write_events(json, quality);
    json_u64(json, "lost", quality_lost(quality));
    json_double(json, "lost_percent", lost_share(quality));
    json_double(json, "throttled_percent", quality->is_summed ? NAN : throttled_share(quality));
    if (quality->is_summed) {
        json_u64(json, "dropped_profiles", quality->dropped_profiles);
        json_u64(json, "dropped_samples", quality->dropped_samples);
    }
    json_double(json, "truncated_percent", quality->stacks ? truncated_share(quality) : NAN);
    if (quality->stacks && inferred_share(quality) > 0)
        json_double(json, "inferred_percent", inferred_share(quality));
    if (quality->knows_unnamed)
        json_double(json, "unnamed_percent", unnamed_share(quality));
    if (quality->ambiguous)
        json_double(json, "in_doubt_percent", ambiguous_share(quality));
    if (quality->facts.charged) {
        json_u64(json, "charged_ns", quality->facts.charged);
        json_double(json, "not_sampled_percent", unsampled_share(quality));
    }
    if (quality->facts.copy_time)
        json_double(json, "overhead_percent", overhead_share(quality));
    if (quality->facts.scheduled)
        json_double(json, "counted_percent", (double)quality->facts.scheduled / 10000);
    if (quality->facts.skipped)
        json_u64(json, "skipped_deep_samples", quality->facts.skipped);
    if (quality->waited) {
        json_u64(json, "waited_ns", quality->waited);
        json_u64(json, "waited_without_stack_ns", quality->waited_stackless);
    }
    if (quality->unread_runtime)
        json_string(json, has_heap_notices(quality) ? "heap_notices" : "unread_runtime",
                    quality->unread_runtime);
    json_u64(json, "damaged_records", quality->damaged_records);
    json_u64(json, "unknown_records", quality->unknown_records);
    json_bool(json, "cut_short", quality->cut_short);
    if (quality->path)
        json_string(json, "critical_path", quality->path);
    if (quality->shape) {
        json_string(json, "shaped_by", quality->shape);
        json_double(json, "left_percent", kept_share(quality));
    }
    json_close(json, '}');
}

bool quality_is_doubtful(const struct quality *quality)
{
    return quality_lost(quality) || quality->dropped_profiles || quality->damaged_records ||
           quality->unknown_records || throttled_share(quality) >= NOTABLE ||
           truncated_share(quality) >= NOTABLE || quality->facts.wait_flaws & WAITS_LACK_STACKS ||
           shared_counters(quality) || sampled_wakers(quality) || quality->unsampled ||
           quality->unread_runtime || ambiguous_share(quality) >= NOTABLE;
}
