#include "record/counts/file.h"

#include "base/clock.h"
#include "events/generic.h"
#include "perfdata/features.h"
#include "perfdata/topology.h"

// A PMU's event has the unit that this machine gives the same name and code.
static void recall_unit(struct event *event)
{
    scoped(event_list_free) struct event_list here = {0};
    struct generic_event generic;
    if (generic_event_find(event->name, &generic))
        event->tool = generic.tool;
    if (!event_set_time_unit(event) && event->attr.type >= PERF_TYPE_MAX &&
        !strchr(event->name, ':') && succeeded(event_list_parse(&here, event->name)) &&
        here.items->attr.config == event->attr.config) {
        event->unit = take(here.items->unit);
        event->scale = here.items->scale;
    }
}

// A generic event that names a PMU in its config is one core type's part of a hybrid count.
static void recall_family(struct event_list *events, struct event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    event->hybrid = (attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE) &&
                    attr->config >> PERF_PMU_TYPE_SHIFT;
    const char *rest = strchr(event->name, '/');
    for (struct event *other = events->items; event->hybrid && rest && other < event; other++) {
        if (other->hybrid && !other->family_name && other->attr.config != attr->config &&
            streq(strchrnul(other->name, '/'), rest)) {
            event->family = other->family;
            event->family_name = generic_event_name(attr);
            other->family_name = generic_event_name(attr);
            return;
        }
    }
}

static void read_events(struct count_reader *reader)
{
    vec_each (each, &reader->file->header.events) {
        const struct recorded_event *recorded = *each;
        autofree char *usual = generic_event_name(&recorded->attr);
        struct event *event = event_list_add(&reader->events, recorded->name ?: usual);
        event->attr = recorded->attr;
        event->leader = recorded->leader;
        event->unsupported = !recorded->ids.count;
        recall_unit(event);
        recall_family(&reader->events, event);
    }
}

static void read_topology(const struct header *header, struct count_round *round)
{
    scoped(topology_deinit) struct topology topology = {0};
    topology_read(&topology, header);
    vec_each (place, &topology.places)
        vec_push(&round->topology, *place);
}

static char *read_command_line(const struct header *header)
{
    autovec feature_words words = feature_command_line(header);
    struct buffer line = {0};
    vec_each (word, &words)
        put_format(&line, "%s%s", line.size ? " " : "", *word);
    return buffer_take(&line);
}

void count_reader_init(struct count_reader *reader, struct reader *file)
{
    *reader = (struct count_reader){.settings.place = STORED_TOTAL, .file = file};
    read_events(reader);
    read_topology(&reader->file->header, &reader->round);
    reader->command_line = read_command_line(&reader->file->header);
}

static void read_threads(struct count_reader *reader, struct bytes body)
{
    reader->threads.count = 0;
    for (u64 count = get_u64(&body); count; count--) {
        struct count_tally thread = {.tid = (pid_t)get_u64(&body)};
        const char *comm = get_bytes(&body, sizeof thread.comm);
        if (!comm)
            return;
        memcpy(thread.comm, comm, sizeof thread.comm - 1);
        vec_push(&reader->threads, thread);
    }
}

static void read_settings(struct count_settings *settings, struct bytes body)
{
    for (u64 count = get_u64(&body); count && body.left; count--) {
        u64 tag = get_u64(&body), value = get_u64(&body);
        if (tag == STAT_CONFIG_PLACE && value <= STORED_BY_DIE)
            settings->place = (enum stored_place)value;
        else if (tag == STAT_CONFIG_INTERVAL)
            settings->interval = value * MILLISECOND;
        else if (tag == STAT_CONFIG_SCALE)
            settings->unscaled = !value;
    }
}

static struct count_tally *tally_for(struct count_reader *reader, struct count_tally like)
{
    const i64 key[] = {like.event, like.cpu, like.tid};
    u32 index = intern_bytes(&reader->tally_ids, key, sizeof key);
    if (index == reader->round.tallies.count)
        vec_push(&reader->round.tallies, like);
    return &reader->round.tallies.items[index];
}

static void read_tally(struct count_reader *reader, struct bytes body)
{
    const struct recorded_event *event = header_find_event(&reader->file->header, get_u64(&body));
    int cpu = (int)get_u32(&body);
    u32 thread = get_u32(&body);
    struct reading reading = {.value = get_u64(&body)};
    reading.enabled = get_u64(&body);
    reading.running = get_u64(&body);
    if (!event || event->index >= reader->events.count || body.overrun)
        return;
    struct count_tally like = thread < reader->threads.count ? reader->threads.items[thread]
                                                             : (struct count_tally){.tid = -1};
    like.cpu = cpu;
    like.event = event->index;
    tally_for(reader, like)->reading = reading;
}

// An unsupported event has no records. It gets a row wherever the first counted event has one.
static void add_stand_ins(struct count_reader *reader)
{
    const struct count_round *round = &reader->round;
    if (!round->tallies.count && reader->events.count)
        tally_for(reader, (struct count_tally){.cpu = -1, .tid = -1});
    size_t models = 0;
    while (models < round->tallies.count &&
           round->tallies.items[models].event == round->tallies.items[0].event)
        models++;
    for (u32 event = 0; event < reader->events.count; event++) {
        for (size_t i = 0; i < models && reader->events.items[event].unsupported; i++) {
            struct count_tally like = round->tallies.items[i];
            like.event = event;
            like.reading = (struct reading){0};
            tally_for(reader, like);
        }
    }
}

struct error *count_reader_play(struct count_reader *reader, count_listener *listener,
                                void *context)
{
    struct count_round *round = &reader->round;
    bool any = false;
    for (struct record record;;) {
        TRY(reader_next(reader->file, &record));
        if (!record.type)
            break;
        struct bytes body = record_body(&reader->file->header, &record);
        if (record.type == RECORD_THREAD_MAP) {
            read_threads(reader, body);
        } else if (record.type == RECORD_STAT_CONFIG) {
            read_settings(&reader->settings, body);
        } else if (record.type == RECORD_STAT) {
            read_tally(reader, body);
        } else if (record.type == RECORD_STAT_ROUND) {
            round->ends_run = get_u64(&body) == STAT_ROUND_FINAL;
            round->ends_interval = !round->ends_run;
            round->time = round->elapsed = get_u64(&body);
            if (!any)
                add_stand_ins(reader);
            any = true;
            TRY(listener(context, round));
        }
    }
    if (any && reader->file->cut_short)
        note_warning(reader->file->notes, "%s was cut short", reader->file->input.name);
    return any ? NULL
               : error_remedy(error_new("%s holds no counts", reader->file->input.name),
                              "'stethos stat record' makes such a file; 'stethos report' shows one "
                              "of samples.");
}

void count_reader_deinit(struct count_reader *reader)
{
    event_list_free(&reader->events);
    free(reader->command_line);
    count_round_free(&reader->round);
    vec_free(&reader->threads);
    interner_deinit(&reader->tally_ids);
}
