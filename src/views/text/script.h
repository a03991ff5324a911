// Samples and other records as the lines of `perf script`, or as JSON Lines.
#pragma once

#include "stream/filter.h"
#include "stream/sink.h"
#include "views/output.h"
#include "views/text/script_fields.h"

struct script_style {
    struct field_choice fields;
    u64 max_stack; // 0 for no limit
    bool hide_stacks;
    bool nanoseconds, relative_time, delta_time;
    bool full_paths;
    bool show_tasks, show_mappings, show_switches, show_lost, show_rounds;
    bool show_namespaces, show_cgroups, show_bpf, show_pokes;
    bool dumps; // see dump.h
};

static inline bool script_shows_records(const struct script_style *style)
{
    return style->show_tasks || style->show_mappings || style->show_switches || style->show_lost ||
           style->show_rounds || style->show_namespaces || style->show_cgroups || style->show_bpf ||
           style->show_pokes || style->dumps;
}

// What the start of a line depends on. Most lines start like the one before.
struct line_owner {
    const char *comm;
    i32 pid, tid, cpu;
    u32 layout;
};

struct text_slice {
    u32 start, size;
};

// A stack that is to go into the text once the kernel's names have been read.
struct held_stack {
    size_t place, depth;
    u32 fields;
};

// Fill in the first three fields and zero the rest.
struct script {
    struct output *out;
    struct stream *stream;
    const struct script_style *style;

    struct callchain callchain;
    struct buffer scratch;
    VEC(struct script_event) events;
    struct line_owner owner;
    struct buffer owner_text;
    u64 time_base;
    size_t data_source_width;
    VEC(struct held_stack) held;
    step_vec held_steps;

    // What follows an address never changes, so it is put together once for each site.
    struct map slice_index; // by site and fields
    VEC(struct text_slice) slices;
    struct buffer slice_text;
};

struct script_event {
    u32 fields;
    bool has_stacks;
    char *label; // "  NAME: "
};

void script_deinit(struct script *script);

void script_print_sample(struct script *script, const struct moment *moment);
void script_print_json(struct script *script, const struct moment *moment);
// Any other record, if the style shows its kind.
void script_print_record(struct script *script, const struct moment *moment);

// Call this in place of output_drain(), and with `wait` before flushing or closing the output.
void script_drain(struct script *script, bool wait);

// Prints all the samples that pass the filter, on several threads. Only if it suits.
bool script_suits_bulk(const struct script *script);
MUST_CHECK struct error *script_print_in_bulk(struct script *script, const struct filter *filter);
// Runs the stream into the `usual` sink, unless its stacks can be printed on several threads.
MUST_CHECK struct error *script_run_in_shards(struct script *script, const struct filter *filter,
                                              bool is_json, struct sink *usual);

// For the files of this view: the fields up to the time, with which every line starts.
const struct script_event *script_start_line(struct script *script, const struct moment *moment);
// The sample's call chain, cut to the style's limit.
const step_vec *script_steps(struct script *script, const struct moment *moment);
void script_put_stack(struct script *script, const struct moment *moment, u32 fields);
void script_put_place(struct script *script, u32 id, u32 fields);
void script_put_branch_end(struct script *script, const struct moment *moment, u64 address,
                           u32 fields);
