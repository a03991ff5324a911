// Folded stacks and the text of `perf script`, with all that a recording can keep of them.
#include "profile/foreign/foreign.h"
#include "profile/import.h"
#include "profile/measures.h"
#include "profile/script_text.h"

// ---- Folded stacks

static u32 place_of_name(struct foreign_profile *profile, struct slice name)
{
    u32 binary = foreign_binary(profile, slice_of(""), kind_of_name(name) == CODE_KERNEL);
    struct foreign_call call = {foreign_text(profile, without_mark(name)), NO_ID};
    return foreign_place(profile, binary, &call, 1);
}

struct error *foreign_read_folded(struct foreign_profile *profile, struct line_reader *reader)
{
    scoped(folded_deinit) struct folded folded = {0};
    struct error *error =
        import_folded(&folded, reader, &(struct import_request){.notes = profile->notes});
    if (!folded.nodes.count) { // it is some other text
        error_free(error);
        return NULL;
    }
    TRY(error);
    if (folded.has_base)
        return error_remedy(error_new("%s has two counts on each line", profile->name),
                            "'stethos flame' draws such a comparison.");
    bool are_samples = !folded.decimals && folded_may_count_samples(&folded);
    autofree char *event =
        folded.decimals ? xasprintf("count*%" PRIu64, folded_unit(&folded)) : xstrdup("count");
    struct foreign_sample sample = {
        NO_FOREIGN_TIME,
        .event = foreign_event(profile, event, false),
        .comm = intern(&profile->texts, "all"),
        .pid = -1,
        .tid = -1,
        .cpu = -1,
    };
    autovec u32_vec places = {0}; // by name
    vec_each (name, &folded.names.entries)
        vec_push(&places, place_of_name(profile, slice_of(name->data)));
    const struct stack_node *nodes = folded.stacks.nodes.items;
    vec_each (node, &folded.nodes) {
        if (!(sample.period = node->self.period))
            continue;
        sample.count = are_samples ? sample.period : 1;
        sample.first = profile->chains.count;
        for (u32 at = node - folded.nodes.items; at != EMPTY_STACK; at = nodes[at].caller)
            vec_push(&profile->chains, places.items[nodes[at].top]);
        sample.depth = profile->chains.count - sample.first;
        vec_push(&profile->samples, sample);
    }
    return NULL;
}

// ---- Script text

#define KERNEL_ADDRESSES UINT64_C(0xffff000000000000) // and above

struct script_reader {
    struct foreign_profile *profile;
    struct interner events;
    bool in_sample, in_chain;
    bool only_ip;                   // the sample's one frame is from its heading
    VEC(struct foreign_call) calls; // of the place that is being read, innermost first
    u32 binary;
    bool is_inlined; // the last of those, so that more are to come
};

static void script_reader_deinit(struct script_reader *script)
{
    interner_deinit(&script->events);
    vec_free(&script->calls);
}

static void end_place(struct script_reader *script)
{
    struct foreign_profile *profile = script->profile;
    if (!script->calls.count)
        return;
    vec_push(&profile->chains,
             foreign_place(profile, script->binary, script->calls.items, script->calls.count));
    vec_last(&profile->samples)->depth++;
    script->calls.count = 0;
}

static bool add_frame(struct script_reader *script, struct slice text)
{
    struct script_frame frame;
    if (!parse_script_frame(text, &frame))
        return false;
    if (script->only_ip)
        script->calls.count = 0;
    script->only_ip = false;
    if (!script->is_inlined || script->calls.count == FOREIGN_INLINED_MAX)
        end_place(script);
    script->is_inlined = slice_is(frame.module, "inlined");
    bool in_kernel = slice_starts(frame.module, "[kernel") ||
                     (slice_size(frame.address) && slice_hex(frame.address) >= KERNEL_ADDRESSES);
    struct foreign_profile *profile = script->profile;
    script->binary =
        foreign_binary(profile, script->is_inlined ? slice_of("") : frame.module, in_kernel);
    bool is_known = slice_size(frame.symbol) && !slice_is(frame.symbol, "[unknown]");
    vec_push(&script->calls, (struct foreign_call){
                                 is_known ? foreign_text(profile, without_parameters(frame.symbol))
                                          : foreign_unknown(profile, script->binary),
                                 NO_ID});
    return true;
}

// "  spin.c:12", or "  libc.so.6[7a3b0]" where the line is not known.
static bool add_source(struct script_reader *script, struct slice line)
{
    if (!script->calls.count || !slice_starts(line, "  ") || is_surely_frame(line))
        return false;
    struct slice rest = slice_trim(line), word = slice_take_first(&rest);
    const char *colon = memrchr(word.at, ':', slice_size(word));
    u64 number = 0;
    bool has_line = colon && slice_to_u64((struct slice){colon + 1, word.end}, &number);
    if (!has_line && !slice_ends(word, "]"))
        return false;
    if (number) {
        vec_last(&script->calls)->file =
            foreign_text(script->profile, (struct slice){word.at, colon});
        vec_last(&script->calls)->line = (u32)number;
    }
    script->is_inlined |= slice_ends(line, " (inlined)");
    return true;
}

static struct error *begin_sample(struct script_reader *script,
                                  const struct script_heading *heading)
{
    struct foreign_profile *profile = script->profile;
    end_place(script);
    script->only_ip = false;
    if (!(script->in_sample = !slice_starts(slice_trim(heading->rest), "PERF_RECORD_")))
        return NULL;
    struct slice event = slice_size(heading->event) ? heading->event : slice_of("count");
    u32 id = intern_bytes(&script->events, event.at, slice_size(event));
    if (id == FOREIGN_EVENTS_MAX)
        return error_new("%s has more than %d events", profile->name, FOREIGN_EVENTS_MAX);
    if (id == profile->header.events.count)
        foreign_event(profile, interned(&script->events, id),
                      heading->period > 1 && names_a_clock(interned(&script->events, id)));
    struct slice comm = slice_size(heading->comm) ? heading->comm : slice_of("[unknown]");
    vec_push(&profile->samples,
             (struct foreign_sample){heading->time < 0 ? NO_FOREIGN_TIME : (u64)heading->time,
                                     heading->period, 1, profile->chains.count, 0, id,
                                     foreign_text(profile, comm), heading->pid, heading->tid,
                                     heading->cpu});
    struct slice frame = script_trailing_frame(heading->rest);
    script->only_ip = slice_size(frame) && add_frame(script, frame);
    return NULL;
}

struct error *foreign_read_script(struct foreign_profile *profile, struct line_reader *reader)
{
    scoped(script_reader_deinit) struct script_reader script = {profile};
    for (struct slice line; line_reader_next(reader, &line);) {
        struct script_heading heading;
        bool is_indented = slice_size(line) && is_blank(*line.at);
        if (!slice_size(line)) {
            script.in_chain = false;
        } else if ((!is_indented || (*line.at == ' ' && !script.in_chain)) &&
                   parse_script_heading(line, false, &heading) &&
                   (heading.time >= 0 || !is_comment(line))) {
            script.in_chain = !is_indented;
            TRY(begin_sample(&script, &heading));
        } else if (is_comment(line) || (script.in_sample && add_source(&script, line))) {
            continue;
        } else if (script.in_sample && (is_indented || is_surely_frame(line)) &&
                   add_frame(&script, line)) {
            script.in_chain = true;
        } else {
            line_reader_skip(reader, reader->number);
        }
    }
    end_place(&script);
    return line_reader_finish(reader, "part of a sample", profile->notes);
}
