#include "views/text/about.h"

#include "base/clock.h"
#include "events/attr_fields.h"
#include "perfdata/features.h"
#include "perfdata/topology.h"
#include "stream/heap_history.h"
#include "views/escape.h"

#include <time.h>

// Each puts its lines with their "# " and their ends.
typedef void feature_printer(struct buffer *text, const struct header *header,
                             struct bytes section);

static void put_cpu_counts(struct buffer *text, const struct header *header, struct bytes section)
{
    u32 available = get_u32(&section);
    put_format(text, "# nrcpus online : %u\n# nrcpus avail : %u\n", get_u32(&section), available);
}

static void put_memory(struct buffer *text, const struct header *header, struct bytes section)
{
    put_format(text, "# total memory : %" PRIu64 " kB\n", get_u64(&section));
}

static void put_command_line(struct buffer *text, const struct header *header, struct bytes section)
{
    put_text(text, "# cmdline : ");
    autovec feature_words words = feature_command_line(header);
    vec_each (word, &words) {
        put_printable(text, *word);
        put_char(text, ' ');
    }
    put_char(text, '\n');
}

static void put_events(struct buffer *text, const struct header *header, struct bytes section)
{
    vec_each (each, &header->events) {
        const struct recorded_event *event = *each;
        put_text(text, "# event : name = ");
        put_printable(text, event->name);
        put_text(text, ", ");
        vec_each (id, &event->ids)
            put_format(text, "%s %" PRIu64, id == event->ids.items ? ", id = {" : ",", *id);
        put_text(text, event->ids.count ? " }, " : ", ");
        put_attr_fields(text, &event->attr, "%s = %s", ", ");
        put_char(text, '\n');
    }
}

static void put_pmus(struct buffer *text, const struct header *header, struct bytes section)
{
    put_text(text, "# pmu mappings: ");
    for (u32 count = get_u32(&section); count && section.left; count--) {
        u32 type = get_u32(&section);
        put_printable(text, get_feature_string(&section));
        put_format(text, " = %u%s", type, count > 1 ? ", " : "");
    }
    put_char(text, '\n');
}

static bool ends_group(const struct header *header, const struct recorded_event *event)
{
    return event->index + 1 == header->events.count ||
           header->events.items[event->index + 1]->leader != event->leader;
}

// An event's name, with the braces and commas that place it in its group.
static void put_in_group(struct buffer *text, const struct header *header,
                         const struct recorded_event *event, const char *opening)
{
    bool starts = event->leader == event->index, ends = ends_group(header, event);
    if (starts && !ends) {
        put_text(text, opening);
        put_printable(text, event->group_name ?: "");
        put_char(text, '{');
    }
    put_printable(text, event->name);
    put_text(text, !ends ? "," : starts ? "\n" : "}\n");
}

static void put_groups(struct buffer *text, const struct header *header, struct bytes section)
{
    vec_each (event, &header->events)
        if ((*event)->leader != (*event)->index || !ends_group(header, *event))
            put_in_group(text, header, *event, "# group: ");
}

static void put_sample_times(struct buffer *text, const struct header *header, struct bytes section)
{
    u64 times[2] = {get_u64(&section)};
    times[1] = get_u64(&section);
    for (int i = 0; i < 2; i++)
        put_format(text, "# time of %s sample : %" PRIu64 ".%06" PRIu64 "\n", i ? "last" : "first",
                   times[i] / SECOND, times[i] % SECOND / MICROSECOND);
    put_format(text, "# sample duration : %10.3f ms\n",
               (double)(times[1] - times[0]) / MILLISECOND);
}

static void put_compression(struct buffer *text, const struct header *header, struct bytes section)
{
    get_u64(&section); // a version and the method
    u32 level = get_u32(&section);
    put_format(text, "# compressed : Zstd, level = %u, ratio = %u\n", level, get_u32(&section));
}

static void put_clock(struct buffer *text, const struct header *header, struct bytes section)
{
    get_u32(&section);
    put_format(text, "# clockid : %u\n", get_u32(&section));
}

static void put_topology(struct buffer *text, const struct header *header)
{
    static const char *const kinds[] = {"sockets", "dies", "threads"};
    scoped(topology_deinit) struct topology topology = {0};
    topology_read(&topology, header);
    for (size_t kind = 0; kind < SIBLING_KIND_COUNT; kind++) {
        vec_each (set, &topology.sets[kind]) {
            put_format(text, "# sibling %-7s : ", kinds[kind]);
            put_printable(text, *set);
            put_char(text, '\n');
        }
    }
    vec_each (at, &topology.places)
        put_format(text, "# CPU %td: Core ID %d, Die ID %d, Socket ID %d, Node ID %d\n",
                   at - topology.places.items, at->core, at->die, at->socket, at->node);
}

static const struct {
    const char *label; // of one that is a string, or has no contents to show
    feature_printer *put;
} feature_views[FEATURE_FIRST_UNKNOWN] = {
    [FEATURE_HOSTNAME] = {"hostname : "},
    [FEATURE_OSRELEASE] = {"os release : "},
    [FEATURE_VERSION] = {"perf version : "},
    [FEATURE_ARCH] = {"arch : "},
    [FEATURE_NRCPUS] = {.put = put_cpu_counts},
    [FEATURE_CPUDESC] = {"cpudesc : "},
    [FEATURE_CPUID] = {"cpuid : "},
    [FEATURE_TOTAL_MEM] = {.put = put_memory},
    [FEATURE_CMDLINE] = {.put = put_command_line},
    [FEATURE_EVENT_DESC] = {.put = put_events},
    [FEATURE_BRANCH_STACK] = {"contains samples with branch stack"},
    [FEATURE_PMU_MAPPINGS] = {.put = put_pmus},
    [FEATURE_GROUP_DESC] = {.put = put_groups},
    [FEATURE_AUXTRACE] = {"contains AUX area data (e.g. instruction trace)"},
    [FEATURE_STAT] = {"contains stat data"},
    [FEATURE_SAMPLE_TIME] = {.put = put_sample_times},
    [FEATURE_COMPRESSED] = {.put = put_compression},
    [FEATURE_CLOCK_DATA] = {.put = put_clock},
};

void print_header(struct output *out, const struct reader *reader, bool with_topology)
{
    const struct header *header = &reader->header;
    struct buffer *text = &out->text;
    char date[64] = "";
    struct tm local;
    if (localtime_r(&reader->input.status.st_mtime, &local))
        strftime(date, sizeof date, "%a %b %e %T %Y", &local);
    put_format(text,
               "# ========\n# captured on    : %s\n# header version : 1\n"
               "# data offset    : %" PRIu64 "\n# data size      : %" PRIu64
               "\n# feat offset    : %" PRIu64 "\n",
               date, header->data.offset, header->data.size,
               header->data.offset + header->data.size);
    for (unsigned feature = 0; feature < FEATURE_FIRST_UNKNOWN; feature++) {
        const char *label = feature_views[feature].label;
        if (!header->features[feature].present && feature != FEATURE_EVENT_DESC)
            continue;
        if (feature == FEATURE_CPU_TOPOLOGY && with_topology) {
            put_topology(text, header);
        } else if (feature_views[feature].put) {
            feature_views[feature].put(text, header, header_feature(header, feature));
        } else if (label) {
            put_format(text, "# %s", label);
            put_printable(text, ends_with(label, ": ") ? feature_string(header, feature) : "");
            put_char(text, '\n');
        }
    }
    if (reader->format_version)
        put_format(text, "# stethos format version : %" PRIu64 "\n", reader->format_version);
    if (reader->index.count)
        put_format(text, "# stethos index : %" PRIu64 " samples in %zu frame%s\n",
                   index_samples(&reader->index), reader->index.count,
                   reader->index.count == 1 ? "" : "s");
    unsigned unknown = 0;
    for (unsigned feature = FEATURE_FIRST_UNKNOWN; feature < FEATURE_COUNT; feature++)
        unknown += header->features[feature].present && feature != FEATURE_STETHOS &&
                   feature != FEATURE_HEAP;
    if (unknown)
        put_format(text, "# unknown sections skipped : %u\n", unknown);
    put_text(text, "# ========\n#\n");
}

static void put_count(struct buffer *text, const char *name, u64 count, u64 total)
{
    put_format(text, "%20s events: %10" PRIu64, name, count);
    if (total)
        put_format(text, "  (%4.1f%%)", percent(count, total));
    put_char(text, '\n');
}

void print_record_counts(struct output *out, const struct reader *reader, const u64 *samples)
{
    u64 total = reader->unknown_records;
    for (u32 type = 0; type < RECORD_TYPE_COUNT; type++)
        total += reader->type_counts[type];
    put_text(&out->text, "\nAggregated stats:\n");
    put_count(&out->text, "TOTAL", total, 0);
    for (u32 type = 0; type < RECORD_TYPE_COUNT; type++)
        if (reader->type_counts[type])
            put_count(&out->text, record_type_name(type), reader->type_counts[type], total);
    if (reader->unknown_records)
        put_count(&out->text, "UNKNOWN", reader->unknown_records, total);
    vec_each (event, &reader->header.events) {
        if (samples[(*event)->index] == 0)
            continue;
        put_printable(&out->text, (*event)->name);
        put_text(&out->text, " stats:\n");
        put_count(&out->text, "SAMPLE", samples[(*event)->index], 0);
    }
}

void print_event_list(struct output *out, const struct header *header,
                      const struct event_list_style *style)
{
    struct buffer *text = &out->text;
    vec_each (each, &header->events) {
        const struct recorded_event *event = *each;
        if (style->groups) {
            put_in_group(text, header, event, "");
            continue;
        }
        put_printable(text, event->name);
        if (style->verbose) {
            put_text(text, ": ");
            put_attr_fields(text, &event->attr, "%s: %s", ", ");
        } else if (style->frequency) {
            put_format(text, ": sample_%s=%" PRIu64, event->attr.freq ? "freq" : "period",
                       (u64)event->attr.sample_period);
        }
        put_char(text, '\n');
    }
}
