#include "profile/import.h"

#include "profile/measures.h"
#include "profile/script_names.h"

enum {
    LINES_TO_JUDGE_BY = 40,
    EVENTS_NAMED_MAX = 12
};

// Where in the text the reading is.
enum script_place {
    BETWEEN_SAMPLES,
    IN_CHAIN,    // so an indented line is no heading
    AFTER_BLANK, // or after a sample on one line
};

struct script_importer {
    struct folded *folded;
    const struct import_request *request;
    struct line_reader *reader;
    struct script_names names;
    struct interner events;
    u32 event;   // the chosen one, or NO_ID
    u64 samples; // of any event
    bool blanks_end_chains;
    bool indents; // its frames
    bool has_sources;

    // The sample being read.
    enum script_place place;
    bool wanted;
    bool doubtful;   // its heading may be any other text, until a frame follows
    bool only_ip;    // its one frame is from its heading
    bool in_inlined; // the last frame was marked as inlined
    bool dropped;    // and left out
    u64 heading_line;
    struct folded_sample sample;
    u32 thread;
    VEC(struct folded_call) calls; // innermost first

    struct folded_path path;
    struct buffer name;
};

static void importer_deinit(struct script_importer *importer)
{
    script_names_deinit(&importer->names);
    interner_deinit(&importer->events);
    vec_free(&importer->calls);
    vec_free(&importer->path.nodes);
    buffer_free(&importer->name);
}

bool text_is_script(struct line_reader *reader)
{
    struct slice lines[LINES_TO_JUDGE_BY];
    return looks_like_script(lines, line_reader_peek(reader, lines, ARRAY_SIZE(lines)));
}

// ---- Which samples

// A hybrid CPU counts one event on each type of core: "cpu_atom/cycles/" is part of "cycles".
static struct slice without_core_type(struct slice event)
{
    if (!slice_starts(event, "cpu_core/") && !slice_starts(event, "cpu_atom/"))
        return event;
    event.at += strlen("cpu_core/");
    return (struct slice){event.at, slice_find(event, "/") ?: event.end};
}

static bool is_chosen_event(struct script_importer *importer, struct slice event)
{
    const char *wanted = importer->request->event;
    event = wanted && starts_with(wanted, "cpu_") ? event : without_core_type(event);
    u32 id = intern_bytes(&importer->events, event.at, slice_size(event));
    if (importer->event == NO_ID &&
        (!wanted || event_is_called(interned(&importer->events, id), wanted)))
        importer->event = id;
    return id == importer->event;
}

// Cuts a wait to the filter's times, as filter_clip() does.
static bool passes(const struct filter *filter, const struct script_heading *heading,
                   const char *comm, struct folded_sample *folded)
{
    struct sample sample = {.time = heading->time, .cpu = heading->cpu};
    bool waits =
        slice_is(heading->event, SLEEPING_EVENT) || slice_is(heading->event, RUNNABLE_EVENT);
    if (waits && filter->spans.count) {
        if (!filter_clip_wait(filter, &folded->time, &folded->weight.period))
            return false;
        sample.time = folded->time - 1;
    }
    return filter_covers(filter, &sample) &&
           filter_selects_task(filter, comm, heading->pid, heading->tid);
}

static struct error *check_fields(const struct script_importer *importer,
                                  const struct script_heading *heading)
{
    const struct filter *filter = importer->request->filter;
    const char *missing = filter->spans.count && heading->time < 0                      ? "time"
                          : filter->cpus.count && heading->cpu < 0                      ? "cpu"
                          : filter->pids.count && heading->pid < 0 && heading->tid >= 0 ? "pid"
                                                                                        : NULL;
    if (!missing)
        return NULL;
    return error_remedy(error_new("line %" PRIu64 " of %s has no %s to filter by",
                                  importer->reader->number, importer->reader->input->name, missing),
                        "Print it with 'script -F +%s', or read the recording itself.", missing);
}

// ---- Samples

static struct error *end_sample(struct script_importer *importer)
{
    struct folded *folded = importer->folded;
    if (importer->doubtful)
        line_reader_skip(importer->reader, importer->heading_line);
    if (!importer->wanted || importer->doubtful)
        return NULL;
    if (importer->sample.weight.period > FOLDED_WEIGHT_MAX - folded->whole.period)
        return error_too_heavy(importer->reader);
    size_t left = MIN(importer->calls.count, importer->request->max_stack ?: UINT64_MAX), depth = 0;
    struct folded_call thread = {importer->thread, CODE_TASK};
    u32 node = folded_extend_path(folded, &importer->path, depth++, thread);
    while (left)
        node = folded_extend_path(folded, &importer->path, depth++, importer->calls.items[--left]);
    importer->sample.node = node;
    folded_add(folded, importer->sample);
    return NULL;
}

// Returns whether the line is a frame.
static bool add_frame(struct script_importer *importer, struct slice text)
{
    struct named_line line = script_name_line(&importer->names, text);
    if (line.count == 0)
        return false;
    importer->calls.count = importer->only_ip ? 0 : importer->calls.count;
    importer->dropped = importer->request->no_inline && line.is_inlined;
    // The calls inlined here are left out, or have just had lines of their own.
    if (importer->request->no_inline || importer->in_inlined)
        line.count = !importer->dropped;
    while (line.count)
        vec_push(&importer->calls, importer->names.calls.items[line.first + --line.count]);
    importer->in_inlined = line.is_inlined;
    importer->only_ip = importer->doubtful = false;
    return true;
}

static struct error *begin_sample(struct script_importer *importer,
                                  const struct script_heading *heading)
{
    TRY(end_sample(importer));
    importer->calls.count = 0;
    importer->heading_line = importer->reader->number;
    importer->wanted = importer->only_ip = importer->in_inlined = false;
    importer->doubtful = heading->time < 0 && !slice_size(heading->event);
    if (slice_starts(slice_trim(heading->rest), "PERF_RECORD_"))
        return NULL;
    importer->samples += !importer->doubtful;
    if (!importer->doubtful) {
        TRY(check_fields(importer, heading));
        if (!is_chosen_event(importer, heading->event))
            return NULL;
    }
    struct buffer *name = &importer->name;
    name->size = 0;
    put_bytes(name, heading->comm.at, slice_size(heading->comm));
    importer->sample = (struct folded_sample){.weight = {1, heading->period}};
    importer->sample.time = heading->time < 0 ? NO_TIME : (u64)heading->time;
    importer->wanted =
        passes(importer->request->filter, heading, buffer_string(name), &importer->sample);
    put_text(name, name->size ? "" : "[unknown]");
    importer->thread = folded_intern_thread(importer->folded, name, heading->pid, heading->tid);
    struct slice frame = script_trailing_frame(heading->rest);
    importer->only_ip = slice_size(frame) && add_frame(importer, frame);
    return NULL;
}

// ---- Lines

// A thread's name may start as a comment does.
static bool is_remark(struct slice line)
{
    struct script_heading heading;
    return is_comment(line) &&
           !(parse_script_heading(line, false, &heading) &&
             (heading.time >= 0 || (heading.tid >= 0 && !slice_size(heading.rest))));
}

// "  spin.c:12", or "  libc.so.6[7a3b0]" where the line is not known.
static bool is_source(struct slice line)
{
    return slice_starts(line, "  ") && slice_size(line) > 2 && !is_blank(line.at[2]) &&
           !slice_ends((struct slice){line.at, slice_find(line, " (inlined)") ?: line.end}, ")") &&
           (slice_find(line, ":") || slice_find(line, "["));
}

// In text that has lost its indentation: "spin.c:12".
static bool is_unindented_source(struct slice line)
{
    struct slice place = slice_take_first(&line);
    const char *colon = memrchr(place.at, ':', slice_size(place));
    u64 number;
    return (!slice_size(line) || slice_starts(line, " (")) &&
           (colon ? slice_to_u64((struct slice){colon + 1, place.end}, &number)
                  : slice_ends(place, "]"));
}

// In such text, a frame without its binary is known only by following a heading. It takes a digit
// to tell an address from a word such as "added".
static bool is_unindented_frame(const struct script_importer *importer, struct slice line)
{
    struct slice rest = line, address = slice_take_first(&rest);
    while (address.at < address.end && !is_digit(*address.at))
        address.at++;
    return is_surely_frame(line) || (importer->place == IN_CHAIN && !importer->doubtful &&
                                     !importer->indents && slice_size(address));
}

static void add_source(struct script_importer *importer, struct slice line)
{
    importer->has_sources = true;
    if (!importer->calls.count || importer->dropped)
        return;
    struct folded_call *call = vec_last(&importer->calls);
    bool is_inlined = slice_ends(line, " (inlined)");
    if (is_inlined && importer->request->no_inline)
        importer->calls.count--;
    else if (importer->folded->labels.lines)
        *call = script_add_source(&importer->names, *call, line);
}

static struct error *read_line(struct script_importer *importer, struct slice line)
{
    bool indented = is_blank(*line.at), in_sample = importer->place != BETWEEN_SAMPLES;
    bool may_be_heading = !indented || (*line.at == ' ' && importer->place != IN_CHAIN);
    struct script_heading heading;
    if (may_be_heading && parse_script_heading(line, false, &heading)) {
        importer->place = indented ? AFTER_BLANK : IN_CHAIN;
        return begin_sample(importer, &heading);
    }
    if (in_sample && (indented ? is_source(line) : is_unindented_source(line))) {
        add_source(importer, line);
    } else if (in_sample && (indented || is_unindented_frame(importer, line)) &&
               add_frame(importer, line)) {
        importer->indents |= indented;
        importer->place = IN_CHAIN;
    } else if (!indented && importer->samples == 0 && parse_script_heading(line, true, &heading)) {
        importer->place = IN_CHAIN;
        return begin_sample(importer, &heading);
    } else {
        line_reader_skip(importer->reader, importer->reader->number);
    }
    return NULL;
}

static struct error *account_for_events(struct script_importer *importer)
{
    const char *name = importer->reader->input->name, *wanted = importer->request->event;
    autobuffer struct buffer others = {0};
    for (u32 id = 0; id < MIN(importer->events.entries.count, EVENTS_NAMED_MAX); id++)
        if (id != importer->event)
            put_format(&others, "%s%s", others.size ? ", " : "", interned(&importer->events, id));
    if (wanted && importer->event == NO_ID)
        return error_remedy(error_new("%s has no samples of '%s'", name, wanted),
                            others.size ? "Choose one of: %s" : "It names no events.%s",
                            buffer_string(&others));
    struct folded *folded = importer->folded;
    if (folded->whole.samples == 0)
        return error_remedy(error_new("%s has no samples%s", name,
                                      importer->samples ? " that pass the filters" : ""),
                            "It should be what 'stethos script' or 'perf script' prints.");
    const char *event =
        importer->event == NO_ID ? "" : interned(&importer->events, importer->event);
    folded->event = *event ? xstrdup(event) : NULL;
    folded->in_nanoseconds = folded->whole.period != folded->whole.samples && names_a_clock(event);
    if (others.size && !wanted)
        warn_of_other_events(importer->request->notes, event, buffer_string(&others));
    return NULL;
}

struct error *import_script(struct folded *folded, struct line_reader *reader,
                            const struct import_request *request)
{
    scoped(importer_deinit) struct script_importer importer = {
        folded, request, reader, .names = {folded, request->images}, .event = NO_ID,
    };
    for (struct slice line; line_reader_next(reader, &line);) {
        if (slice_size(line) && !is_remark(line)) {
            TRY(read_line(&importer, line));
        } else if (importer.place == IN_CHAIN && !slice_size(line)) {
            importer.place = AFTER_BLANK;
            importer.blanks_end_chains |= importer.calls.count && !importer.only_ip;
        }
    }
    if (importer.place == IN_CHAIN && importer.blanks_end_chains && importer.wanted &&
        folded->whole.samples)
        note_warning(request->notes,
                     "%s: skipped the last sample, from line %" PRIu64
                     ". No blank line follows it, so its stack may be cut.",
                     reader->input->name, importer.heading_line);
    else
        TRY(end_sample(&importer));
    TRY(line_reader_finish(reader, "part of a sample", request->notes));
    if (folded->labels.lines && !importer.has_sources && !request->images)
        note_warning(request->notes, "%s has no source lines: print it with 'script -F +srcline'",
                     reader->input->name);
    return account_for_events(&importer);
}
