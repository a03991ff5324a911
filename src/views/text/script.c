#include "views/text/script.h"

#include "base/clock.h"
#include "perfdata/data_source.h"
#include "perfdata/features.h"
#include "stream/shaping.h"
#include "views/escape.h"
#include "views/text/dump.h"

#include <time.h>

void script_deinit(struct script *script)
{
    vec_each (event, &script->events)
        free(event->label);
    vec_free(&script->events);
    vec_free(&script->callchain.steps);
    vec_free(&script->held);
    vec_free(&script->held_steps);
    buffer_free(&script->scratch);
    buffer_free(&script->owner_text);
    map_deinit(&script->slice_index);
    vec_free(&script->slices);
    buffer_free(&script->slice_text);
}

static void learn_events(struct script *script)
{
    const struct header *header = script->stream->header;
    size_t width = 0;
    vec_each (event, &header->events)
        width = MAX(width, printable_width((*event)->name));
    while (script->events.count < header->events.count) {
        const struct recorded_event *event = header->events.items[script->events.count];
        bool has_stacks = event_has_stacks(event) && !script->style->hide_stacks;
        struct buffer label = {0};
        put_padded(&label, event->name, (int)width);
        put_text(&label, ": ");
        vec_push(&script->events,
                 (struct script_event){field_choice_for(&script->style->fields, event, has_stacks),
                                       has_stacks, buffer_take(&label)});
    }
}

// ---- The start of a line

static void put_misc(struct buffer *text, const struct record *record)
{
    static const char *const modes[] = {"", "K", "U", "KUH", "G", "KGg", "UG", "KUHGg"};
    size_t start = text->size;
    put_text(text, modes[record->misc & PERF_RECORD_MISC_CPUMODE_MASK]);
    // One bit means something else for each of these.
    if (record->misc & PERF_RECORD_MISC_MMAP_DATA) {
        if (record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2)
            put_char(text, 'M');
        else if (record->type == PERF_RECORD_COMM)
            put_char(text, 'E');
        else if (record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE)
            put_text(text, record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? "Sp" : "S");
    }
    put_repeated(text, ' ', 6 - (ptrdiff_t)(text->size - start));
}

static void put_fraction(struct script *script, u64 time)
{
    bool exact = script->style->nanoseconds;
    put_char(&script->out->text, '.');
    put_decimal(&script->out->text, time % SECOND / (exact ? 1 : MICROSECOND), exact ? 9 : 6, '0');
}

static void put_time_of_day(struct script *script, u64 time)
{
    u64 offset;
    feature_wall_clock_offset(script->stream->header, &offset);
    time_t seconds = (time_t)((time + offset) / SECOND);
    struct tm local;
    char date[64] = "";
    if (localtime_r(&seconds, &local))
        strftime(date, sizeof date, "%F %T", &local);
    put_text(&script->out->text, date);
    put_fraction(script, time + offset);
    put_char(&script->out->text, ' ');
}

static void put_time(struct script *script, u64 time)
{
    const struct script_style *style = script->style;
    u64 shown = time;
    if (style->relative_time || style->delta_time) {
        shown -= script->time_base ?: time;
        if (style->delta_time || !script->time_base)
            script->time_base = time;
    }
    put_decimal(&script->out->text, shown / SECOND, 5, ' ');
    put_fraction(script, shown);
    put_text(&script->out->text, ": ");
}

static void put_owner(struct buffer *text, const struct line_owner *owner)
{
    u32 fields = owner->layout;
    if (fields & FIELD_COMM) {
        put_padded(text, owner->comm, fields & FIELD_IP ? 0 : 16); // a stack follows
        put_char(text, ' ');
    }
    if (fields & FIELD_PID && fields & FIELD_TID) {
        put_format(text, "%7d/%-7d ", owner->pid, owner->tid);
    } else if (fields & (FIELD_PID | FIELD_TID)) {
        put_signed(text, fields & FIELD_PID ? owner->pid : owner->tid, 7);
        put_char(text, ' ');
    }
    if (fields & FIELD_CPU) {
        put_text(text, owner->cpu < 0 ? "[-" : "[");
        put_decimal(text, llabs(owner->cpu), owner->cpu < 0 ? 2 : 3, '0');
        put_text(text, "] ");
    }
}

const struct script_event *script_start_line(struct script *script, const struct moment *moment)
{
    const struct sample *sample = &moment->sample;
    if (unlikely(sample->event->index >= script->events.count))
        learn_events(script);
    const struct script_event *event = &script->events.items[sample->event->index];
    struct buffer *text = &script->out->text;
    u32 fields = event->fields;
    struct line_owner owner = {moment->thread->comm, sample->pid, sample->tid, sample->cpu,
                               fields & (FIELD_COMM | FIELD_PID | FIELD_TID | FIELD_CPU |
                                         (event->has_stacks ? FIELD_IP : 0))};
    if (memcmp(&owner, &script->owner, sizeof owner) != 0) {
        script->owner = owner;
        script->owner_text.size = 0;
        put_owner(&script->owner_text, &owner);
    }
    put_bytes(text, script->owner_text.data, script->owner_text.size);
    if (fields & FIELD_MISC)
        put_misc(text, &moment->record);
    if (fields & FIELD_TOD)
        put_time_of_day(script, sample->time);
    if (fields & FIELD_TIME)
        put_time(script, sample->time);
    return event;
}

// ---- The other fields

static void put_data_address(struct script *script, const struct moment *moment, u32 fields)
{
    const struct perf_event_attr *attr = &moment->sample.event->attr;
    u64 address = moment->sample.address;
    put_hex(&script->out->text, address, 16, ' ');
    bool is_fault =
        attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_PAGE_FAULTS ||
                                             attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
                                             attr->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ);
    if (is_fault && fields & (FIELD_SYM | FIELD_DSO))
        script_put_place(script, stream_locate_any(script->stream, moment->thread, address),
                         fields & ~FIELD_SRCLINE);
}

static void put_memory_fields(struct script *script, const struct moment *moment, u32 fields)
{
    const struct sample *sample = &moment->sample;
    struct buffer *text = &script->out->text;
    if (fields & FIELD_ADDR)
        put_data_address(script, moment, fields);
    if (fields & FIELD_DATA_SRC) {
        size_t start = text->size;
        put_format(text, "%16" PRIx64 " ", sample->data_source);
        put_memory_access(text, sample->data_source);
        script->data_source_width = MAX(script->data_source_width, text->size - start);
        put_repeated(text, ' ', (ptrdiff_t)(start + script->data_source_width - text->size));
    }
    if (fields & FIELD_WEIGHT)
        put_decimal(text, sample->weight, 16, ' ');
    if (fields & FIELD_INS_LAT)
        put_decimal(text, sample->instruction_latency, 16, ' ');
    if (fields & FIELD_RETIRE_LAT)
        put_decimal(text, sample->retire_latency, 16, ' ');
}

static void put_register_set(struct script *script, struct registers registers)
{
    if (registers.abi)
        put_format(&script->out->text, " ABI:%" PRIu64 " ", registers.abi);
    put_registers(&script->out->text, script->stream->archs[0], registers, false);
}

static void put_branches(struct script *script, const struct moment *moment, u32 fields)
{
    static const char *const types[] = {
        "-",      "COND",      "UNCOND",   "IND",  "CALL", "IND_CALL", "RET",   "SYSCALL",
        "SYSRET", "COND_CALL", "COND_RET", "ERET", "IRQ",  "SERROR",   "NO_TX",
    };
    static const char *const new_types[16] = {
        "FAULT_ALGN", "FAULT_DATA", "FAULT_INST", "ARCH_1", "ARCH_2", "ARCH_3", "ARCH_4", "ARCH_5",
    };
    static const char *const speculations[] = {"-", "SPEC_WRONG_PATH", "NON_SPEC_CORRECT_PATH",
                                               "SPEC_CORRECT_PATH"};
    struct buffer *text = &script->out->text;
    struct bytes branches = moment->sample.branches;
    for (struct branch branch; get_branch(&branches, &branch);) {
        put_text(text, fields & FIELD_BRSTACKSYM && !(fields & FIELD_BRSTACK) ? "" : " ");
        script_put_branch_end(script, moment, branch.from, fields);
        put_char(text, '/');
        script_put_branch_end(script, moment, branch.to, fields);
        const char *type =
            branch.type < ARRAY_SIZE(types) ? types[branch.type] : new_types[branch.new_type];
        put_format(text, "/%c/%c/%c/%u/%s/%s ",
                   branch.predicted      ? 'P'
                   : branch.mispredicted ? 'M'
                                         : '-',
                   branch.in_transaction ? 'X' : '-', branch.aborted ? 'A' : '-', branch.cycles,
                   type ?: "-", speculations[branch.speculation]);
    }
}

static void put_page_size(struct buffer *text, u64 size)
{
    const char *unit = "BKMG";
    for (; size >= KIB && unit[1]; unit++)
        size /= KIB;
    if (size)
        put_format(text, " %" PRIu64 "%c", size, *unit);
    else
        put_text(text, " N/A");
}

static void put_last_fields(struct script *script, const struct moment *moment, u32 fields)
{
    const struct sample *sample = &moment->sample;
    if (fields & FIELD_IREGS)
        put_register_set(script, sample->interrupt);
    if (fields & FIELD_UREGS)
        put_register_set(script, sample->user);
    if (fields & (FIELD_BRSTACK | FIELD_BRSTACKSYM | FIELD_BRSTACKOFF))
        put_branches(script, moment, fields);
    if (fields & FIELD_PHYS_ADDR)
        put_hex(&script->out->text, sample->physical_address, 16, ' ');
    if (fields & FIELD_DATA_PAGE_SIZE)
        put_page_size(&script->out->text, sample->data_page_size);
    if (fields & FIELD_CODE_PAGE_SIZE)
        put_page_size(&script->out->text, sample->code_page_size);
}

static void put_trace(struct script *script, const struct sample *sample)
{
    const struct tracepoint *tracepoint = stream_tracepoint(script->stream, sample->event);
    if (!tracepoint)
        return;
    size_t start = script->out->text.size;
    put_tracepoint(&script->out->text, tracepoint, sample->raw, &script->stream->kernel_namer);
    make_printable(&script->out->text, start);
}

void script_print_sample(struct script *script, const struct moment *moment)
{
    const struct sample *sample = &moment->sample;
    struct buffer *text = &script->out->text;
    const struct script_event *event = script_start_line(script, moment);
    u32 fields = event->fields;
    if (!fields)
        return;
    if (fields & FIELD_PERIOD) {
        put_decimal(text, sample->period, 10, ' ');
        put_char(text, ' ');
    }
    if (fields & FIELD_EVENT)
        put_text(text, event->label);
    if (fields & FIELD_TRACE)
        put_trace(script, sample);
    put_memory_fields(script, moment, fields);
    if (fields & FIELD_CGROUP) {
        put_char(text, ' ');
        put_printable(text, moment_cgroup(script->stream, moment) ?: "unknown");
    }
    if (fields & FIELD_IP && event->has_stacks) {
        script_put_stack(script, moment, fields);
    } else if (fields & FIELD_IP) {
        put_char(text, ' ');
        put_hex(text, sample->ip, 16, ' ');
        script_put_place(script, moment->frame, fields);
    }
    put_last_fields(script, moment, fields);
    put_char(text, '\n');
}
