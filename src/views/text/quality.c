#include "views/text/quality.h"

#include "base/clock.h"
#include "symbols/jit/runtimes.h"
#include "views/escape.h"

// Shares below this many per cent are normal, and get no advice.
#define NOTABLE 1.0

// The advice that names options, which OProfile's commands lack or use for something else.
struct advice {
    const char *lost, *throttled, *deep_stacks, *kernel_names, *file_names;
};

static const struct advice usual_advice = {
    .lost = "record with a larger -m, or sample less often",
    .throttled = "lower -F, or raise kernel.perf_event_max_sample_rate",
    .deep_stacks = "record with a larger -m; or they lead to another stack, as from sigaltstack()",
    .kernel_names = "run as root, or name its symbols with --kallsyms",
    .file_names = "install its debug symbols, or point --symfs at a copy that has them",
};

static const struct advice oprofile_advice = {
    .lost = "give operf's --events a higher count",
    .throttled = "give operf's --events a higher count, or raise kernel.perf_event_max_sample_rate",
    .deep_stacks = "they are deeper still, or lead to another stack, as from sigaltstack()",
    .kernel_names = "run operf as root",
    .file_names = "install its debug symbols",
};

static u64 sampling_time(const struct quality *quality)
{
    return quality->facts.running ?: quality->last_time - quality->first_time;
}

// Samples for each second of CPU time, or 0 if that is unknown.
static u64 achieved_rate(const struct quality *quality)
{
    const struct recorder_facts *facts = &quality->facts;
    return facts->running && !quality->has_no_rate
               ? (u64)((double)facts->samples * SECOND / (double)facts->running + 0.5)
               : 0;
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

static double unnamed_share(const struct quality *quality)
{
    return percent(quality->unnamed, quality->samples);
}

static bool shared_counters(const struct quality *quality)
{
    return quality->facts.scheduled && quality->facts.scheduled < 995000; // millionths
}

static void put_share(struct buffer *out, double share, const char *what)
{
    if (share > 0 && share < 0.05)
        put_format(out, "<0.1%% %s", what);
    else
        put_format(out, share > 0 ? "%.1f%% %s" : "%.0f%% %s", share, what);
}

static void advise_on_stacks(struct buffer *out, const struct quality *quality,
                             const struct advice *advice)
{
    const char *const remedies[] = {
        [COPIER_UNASKED] = "record with plain -g",
        [COPIER_USED] = advice->deep_stacks,
        [COPIER_FORBIDDEN] = "as root, stacks of any depth are whole",
        [COPIER_UNSUPPORTED] = "deeper ones need BPF, which this kernel refused; -v says why",
    };
    const u64 *ends = quality->has_facts ? quality->facts.walk_ends : quality->walk_ends;
    u64 unwalkable = ends[WALK_NO_RULE] + ends[WALK_BAD_FRAME];
    if (ends[WALK_NO_COPY] > unwalkable + ends[WALK_COPY_ENDED] + ends[WALK_TOO_DEEP])
        put_text(out, " (the stack was not in memory, as during exec or while it is paged in)");
    else if (ends[WALK_TOO_DEEP] > MAX(unwalkable, ends[WALK_COPY_ENDED]))
        put_format(out, " (stacks are deeper than the limit of %d frames)", WALK_FRAMES_MOST);
    else if (unwalkable > ends[WALK_COPY_ENDED] && quality->runtime && quality->runtime->for_stacks)
        put_format(out, " (%s)", quality->runtime->for_stacks);
    else if (unwalkable > ends[WALK_COPY_ENDED])
        put_text(out, " (code lacks unwind data, or its file is missing: build it with "
                      "-fasynchronous-unwind-tables or -fno-omit-frame-pointer)");
    else if (!quality->has_facts)
        put_text(out, " (perf copied too little stack: record with 'stethos record -g')");
    else
        put_format(out, " (stacks outgrew the %zu KB copied: %s)",
                   (size_t)quality->facts.stack_limit / KIB,
                   remedies[MIN(quality->facts.copier, COPIER_UNSUPPORTED)]);
}

static void advise_on_names(struct buffer *out, const struct image *image,
                            const struct advice *advice)
{
    if (image_is_in_kernel(image)) {
        put_format(out, " (mostly in the kernel: %s)", advice->kernel_names);
    } else if (image->key.kind == IMAGE_JIT) {
        put_text(out, " (mostly in JIT code that no perf map or jitdump covers)");
    } else if (image->key.kind == IMAGE_VDSO) {
        put_text(out,
                 " (mostly in the vdso, which names only its entry points: see their callers)");
    } else if (image->key.kind == IMAGE_FILE) {
        put_text(out, " (mostly in ");
        put_printable(out, image->name);
        put_format(out, ": %s)", advice->file_names);
    } else {
        put_text(out, " (mostly at addresses that no recorded mapping covers)");
    }
}

static void put_count(struct buffer *out, const char *before, u64 count, const char *noun)
{
    put_text(out, before);
    put_grouped(out, count);
    put_format(out, " %s%s", noun, count == 1 ? "" : "s");
}

static void remark_on_waits(struct buffer *out, const struct recorder_facts *facts, bool advise)
{
    double stackless = percent(facts->waited_stackless, facts->waited);
    put_format(out, "; %.3f s of waiting", (double)facts->waited / SECOND);
    if (facts->wait_flaws & WAITS_LACK_STACKS)
        put_text(out, advise ? ", stacks unknown (the kernel gives none without privileges: run as "
                               "root)"
                             : ", stacks unknown");
    else if (stackless >= NOTABLE)
        put_format(out, ", %.0f%% with no stack%s", stackless,
                   advise ? " (threads were not seen to stop: they were new, or records were lost)"
                          : "");
    if (facts->wait_flaws & WAITS_LACK_WAKEUPS && advise)
        put_text(out,
                 "; wake-ups were not traced, so the wait for a CPU after one counts as sleep");
}

static void put_remarks(struct buffer *out, const struct quality *quality)
{
    const struct recorder_facts *facts = &quality->facts;
    if (shared_counters(quality))
        put_format(
            out, "; estimated: events shared counters and ran for as little as %.0f%% of the time",
            (double)facts->scheduled / 10000);
    if (percent(facts->hidden, facts->running) >= NOTABLE)
        put_format(out, "; about %.0f%% of the time was in the kernel and not sampled",
                   percent(facts->hidden, facts->running));
    if (facts->skipped) {
        put_count(out, "; estimated: ", facts->skipped, "sample");
        put_text(out, " of very deep stacks skipped, and their weight given to the rest");
    }
    if (quality->damaged_records)
        put_count(out, "; skipped ", quality->damaged_records, "damaged record");
    if (quality->unknown_records)
        put_count(out, "; skipped ", quality->unknown_records, "unknown record");
    if (quality->cut_short)
        put_text(out, "; the recording was cut short");
}

// Without `advice`, the counts alone.
static void put_line(struct buffer *out, const struct quality *quality, const struct advice *advice)
{
    put_count(out, "", quality->samples, "sample");
    if (achieved_rate(quality)) {
        put_text(out, " at ");
        put_grouped(out, achieved_rate(quality));
        put_text(out, " Hz");
    }
    put_text(out, "; ");
    put_share(out, lost_share(quality), "lost");
    if (advice && quality_lost(quality))
        put_format(out, " (%" PRIu64 ": %s)", quality_lost(quality),
                   advice_on_losses(quality, advice));
    put_text(out, ", ");
    put_share(out, throttled_share(quality), "throttled");
    if (advice && throttled_share(quality) >= NOTABLE)
        put_format(out, " (%s)", advice->throttled);
    if (quality->stacks || quality->has_facts) {
        put_text(out, ", ");
        put_share(out, truncated_share(quality), "truncated");
        if (advice && truncated_share(quality) >= NOTABLE)
            advise_on_stacks(out, quality, advice);
    }
    if (quality->knows_unnamed) {
        put_text(out, ", ");
        put_share(out, unnamed_share(quality), "unnamed");
        if (advice && unnamed_share(quality) >= NOTABLE)
            advise_on_names(out, quality->most_unnamed, advice);
    }
    if (quality->facts.waited)
        remark_on_waits(out, &quality->facts, advice);
    if (advice && quality->mute_runtime)
        put_format(out, "; %s", quality->mute_runtime->for_names);
    put_remarks(out, quality);
}

void put_quality(struct buffer *out, const struct quality *quality)
{
    put_line(out, quality, &usual_advice);
}

void put_quality_for_oprofile(struct buffer *out, const struct quality *quality)
{
    put_line(out, quality, &oprofile_advice);
}

void put_quality_briefly(struct buffer *out, const struct quality *quality)
{
    put_line(out, quality, NULL);
}

void write_quality(struct json *json, const char *key, const struct quality *quality)
{
    json_open(json, key, '{');
    json_u64(json, "samples", quality->samples);
    if (achieved_rate(quality))
        json_u64(json, "rate_hz", achieved_rate(quality));
    json_u64(json, "lost", quality_lost(quality));
    json_double(json, "lost_percent", lost_share(quality));
    json_double(json, "throttled_percent", throttled_share(quality));
    json_double(json, "truncated_percent", truncated_share(quality));
    if (quality->knows_unnamed)
        json_double(json, "unnamed_percent", unnamed_share(quality));
    if (quality->facts.scheduled)
        json_double(json, "counted_percent", (double)quality->facts.scheduled / 10000);
    if (quality->facts.skipped)
        json_u64(json, "skipped_deep_samples", quality->facts.skipped);
    if (quality->facts.waited) {
        json_u64(json, "waited_ns", quality->facts.waited);
        json_u64(json, "waited_without_stack_ns", quality->facts.waited_stackless);
    }
    json_u64(json, "damaged_records", quality->damaged_records);
    json_u64(json, "unknown_records", quality->unknown_records);
    json_bool(json, "cut_short", quality->cut_short);
    json_close(json, '}');
}

bool quality_is_doubtful(const struct quality *quality)
{
    return quality_lost(quality) || quality->damaged_records || quality->unknown_records ||
           throttled_share(quality) >= NOTABLE || truncated_share(quality) >= NOTABLE ||
           quality->facts.wait_flaws & WAITS_LACK_STACKS || shared_counters(quality);
}
