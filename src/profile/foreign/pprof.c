// Reads profile.proto. Its parts refer to each other by number and come in any order, so they are
// listed first, and then read from the strings up to the samples.
#include "base/protobuf.h"
#include "profile/foreign/foreign.h"
#include "profile/foreign/pprof_fields.h"

#include <limits.h>

enum {
    SCALARS_MAX = 8,
    SAMPLE_TYPES_MAX = 64,
};

static bool is_plausible(const struct proto_field *field)
{
    return field->number <= PROFILE_STRING ? field->type == WIRE_BYTES
                                           : field->number <= PROFILE_FIELD_MAX;
}

// Text could pass for a few fields, as when it starts with a blank line. But the first field of
// a type, a mapping, a location or a function has the tag of a backspace, which no text has.
bool looks_like_pprof(struct bytes contents)
{
    for (struct proto_field field; get_field(&contents, &field) && is_plausible(&field);)
        if (field.number < PROFILE_STRING && field.contents.left && *field.contents.at == '\b')
            return true;
    return false;
}

// ---- Parts

struct pprof_reader {
    struct foreign_profile *profile;
    const char *damage; // the first, or NULL
    VEC(struct bytes) parts[PROFILE_STRING + 1];
    u64 default_type;

    u32_vec strings;                        // as ids of the profile's texts
    struct map binaries, functions, places; // by the ids of mappings, functions and locations
    VEC(struct foreign_call) calls;         // one for each function
    u32_vec events;                         // for each sample type; NO_ID for the one that counts
    u32 counting_type;                      // or NO_ID
    u32 program;                            // a text
    u64_vec locations, values;              // of one sample
    u64 nameless;                           // locations
};

static void pprof_reader_deinit(struct pprof_reader *reader)
{
    for (size_t i = 0; i < ARRAY_SIZE(reader->parts); i++)
        vec_free(&reader->parts[i]);
    vec_free(&reader->strings);
    map_deinit(&reader->binaries);
    map_deinit(&reader->functions);
    map_deinit(&reader->places);
    vec_free(&reader->calls);
    vec_free(&reader->events);
    vec_free(&reader->locations);
    vec_free(&reader->values);
}

static bool expect(struct pprof_reader *reader, bool holds, const char *damage)
{
    if (!holds && !reader->damage)
        reader->damage = damage;
    return holds;
}

struct proto_scalars {
    u64 of[SCALARS_MAX]; // by field; 0 if it is absent
};

static struct proto_scalars scalars_of(struct pprof_reader *reader, struct bytes message)
{
    struct proto_scalars scalars = {0};
    for (struct proto_field field; get_field(&message, &field);)
        if (field.number < SCALARS_MAX)
            scalars.of[field.number] = field.value;
    expect(reader, !message.overrun, "a message is malformed");
    return scalars;
}

static u32 text_id(struct pprof_reader *reader, u64 index)
{
    return expect(reader, index < reader->strings.count, "a string is missing")
               ? reader->strings.items[index]
               : intern(&reader->profile->texts, "");
}

static const char *text_at(struct pprof_reader *reader, u64 index)
{
    u32 id = text_id(reader, index);
    return interned(&reader->profile->texts, id);
}

static void list_parts(struct pprof_reader *reader, struct bytes contents)
{
    for (struct proto_field field; get_field(&contents, &field);) {
        if (field.number == PROFILE_DEFAULT_TYPE)
            reader->default_type = field.value;
        else if (field.number <= PROFILE_STRING &&
                 expect(reader, field.type == WIRE_BYTES, "a field is of the wrong type"))
            vec_push(&reader->parts[field.number], field.contents);
    }
    expect(reader, !contents.overrun, "it is cut short or malformed");
    vec_each (string, &reader->parts[PROFILE_STRING]) {
        const char *text = (const char *)string->at;
        vec_push(&reader->strings,
                 foreign_text(reader->profile, (struct slice){text, text + string->left}));
    }
}

static void add_event(struct pprof_reader *reader, size_t index)
{
    struct proto_scalars type = scalars_of(reader, reader->parts[PROFILE_SAMPLE_TYPE].items[index]);
    if (index != reader->counting_type && reader->events.items[index] == NO_ID)
        reader->events.items[index] =
            foreign_event(reader->profile, text_at(reader, type.of[TYPE_NAME]),
                          streq(text_at(reader, type.of[TYPE_UNIT]), "nanoseconds"));
}

// Each type is an event, and the first is the one that pprof shows. But where "samples" goes with
// one other, it says how many samples that one's weight is made of.
static void read_types(struct pprof_reader *reader)
{
    size_t count = reader->parts[PROFILE_SAMPLE_TYPE].count, shown = count - 1;
    if (!expect(reader, count && count <= SAMPLE_TYPES_MAX, "it needs from 1 to 64 sample types"))
        return;
    vec_extend(&reader->events, count, 0xff);
    for (size_t i = 0; i < count; i++) {
        u64 name = scalars_of(reader, reader->parts[PROFILE_SAMPLE_TYPE].items[i]).of[TYPE_NAME];
        if (count == 2 && reader->counting_type == NO_ID && streq(text_at(reader, name), "samples"))
            reader->counting_type = i;
        if (reader->default_type && text_id(reader, name) == text_id(reader, reader->default_type))
            shown = i;
    }
    add_event(reader, shown);
    for (size_t i = 0; i < count; i++)
        add_event(reader, i);
}

// The first mapping is the program's.
static void read_mappings(struct pprof_reader *reader)
{
    reader->program = intern(&reader->profile->texts, "all");
    vec_each (message, &reader->parts[PROFILE_MAPPING]) {
        struct proto_scalars mapping = scalars_of(reader, *message);
        const char *path = text_at(reader, mapping.of[MAPPING_FILE]);
        struct slice name = {path, path + strnlen(path, PATH_MAX)};
        bool is_kernel = slice_starts(name, "[kernel") || slice_ends(name, ".ko");
        map_set(&reader->binaries, mapping.of[MAPPING_ID],
                foreign_binary(reader->profile, name, is_kernel));
        if (message == reader->parts[PROFILE_MAPPING].items && !is_kernel && *path_base(path))
            reader->program = intern(&reader->profile->texts, path_base(path));
    }
}

static void read_functions(struct pprof_reader *reader)
{
    vec_each (message, &reader->parts[PROFILE_FUNCTION]) {
        struct proto_scalars function = scalars_of(reader, *message);
        u64 name = function.of[FUNCTION_NAME] ?: function.of[FUNCTION_SYSTEM_NAME];
        u64 file = function.of[FUNCTION_FILE];
        map_set(&reader->functions, function.of[FUNCTION_ID], reader->calls.count);
        vec_push(&reader->calls,
                 (struct foreign_call){*text_at(reader, name) ? text_id(reader, name) : NO_ID,
                                       *text_at(reader, file) ? text_id(reader, file) : NO_ID});
    }
}

static void read_location(struct pprof_reader *reader, struct bytes message)
{
    struct foreign_profile *profile = reader->profile;
    struct proto_scalars location = scalars_of(reader, message);
    u32 binary = map_get(&reader->binaries, location.of[LOCATION_MAPPING]);
    if (binary == NO_ID)
        binary = foreign_binary(profile, slice_of(""), false);
    struct foreign_call calls[FOREIGN_INLINED_MAX];
    size_t count = 0;
    for (struct proto_field field; get_field(&message, &field);) {
        if (field.number != LOCATION_LINE)
            continue;
        struct proto_scalars line = scalars_of(reader, field.contents);
        u32 function = map_get(&reader->functions, line.of[LINE_FUNCTION]);
        if (!expect(reader, function != NO_ID, "a function is missing") ||
            !expect(reader, count < ARRAY_SIZE(calls), "a location has over 1000 inlined calls"))
            return;
        struct foreign_call call = reader->calls.items[function];
        call.function = call.function == NO_ID ? foreign_unknown(profile, binary) : call.function;
        call.line = line.of[LINE_NUMBER] <= UINT32_MAX ? line.of[LINE_NUMBER] : 0;
        calls[count++] = call;
    }
    reader->nameless += !count;
    if (!count)
        calls[count++] = (struct foreign_call){foreign_unknown(profile, binary), NO_ID};
    map_set(&reader->places, location.of[LOCATION_ID],
            foreign_place(profile, binary, calls, count));
}

// ---- Samples

// A repeated number comes by itself, or in a packed run.
static void add_numbers(struct pprof_reader *reader, struct proto_field field, u64_vec *numbers)
{
    if (field.type == WIRE_VARINT)
        vec_push(numbers, field.value);
    while (field.contents.left)
        vec_push(numbers, get_varint(&field.contents));
    expect(reader, !field.contents.overrun, "a sample is malformed");
}

static void read_label(struct pprof_reader *reader, struct bytes message,
                       struct foreign_sample *sample)
{
    struct proto_scalars label = scalars_of(reader, message);
    const char *key = text_at(reader, label.of[LABEL_KEY]);
    u64 number = label.of[LABEL_NUMBER];
    if (label.of[LABEL_TEXT] && (streq(key, "comm") || streq(key, "thread") ||
                                 streq(key, "thread_name") || streq(key, "thread name")))
        sample->comm = text_id(reader, label.of[LABEL_TEXT]);
    else if (number && number <= INT32_MAX && streq(key, "pid"))
        sample->pid = (i32)number;
    else if (number && number <= INT32_MAX && streq(key, "tid"))
        sample->tid = (i32)number;
}

static void read_sample(struct pprof_reader *reader, struct bytes message)
{
    struct foreign_profile *profile = reader->profile;
    struct foreign_sample sample = {NO_FOREIGN_TIME, .comm = reader->program, -1, -1, -1};
    reader->locations.count = reader->values.count = 0;
    for (struct proto_field field; get_field(&message, &field);) {
        if (field.number == SAMPLE_LOCATIONS)
            add_numbers(reader, field, &reader->locations);
        else if (field.number == SAMPLE_VALUES)
            add_numbers(reader, field, &reader->values);
        else if (field.number == SAMPLE_LABEL)
            read_label(reader, field.contents, &sample);
    }
    if (!expect(reader, !message.overrun, "a sample is malformed") ||
        !expect(reader, reader->values.count == reader->events.count,
                "a sample lacks a value for each type"))
        return;
    sample.tid = sample.tid < 0 ? sample.pid : sample.tid;
    sample.first = profile->chains.count;
    sample.depth = reader->locations.count;
    vec_each (location, &reader->locations) {
        u32 place = *vec_push(&profile->chains, map_get(&reader->places, *location));
        expect(reader, place != NO_ID, "a location is missing");
    }
    const u64 *values = reader->values.items;
    for (size_t type = 0; type < reader->events.count; type++) {
        expect(reader, (i64)values[type] >= 0, "it has negative values, as a difference does");
        sample.event = reader->events.items[type];
        sample.period = values[type];
        sample.count = reader->counting_type == NO_ID ? 1 : MAX(values[reader->counting_type], 1);
        if (sample.event != NO_ID && sample.period)
            vec_push(&profile->samples, sample);
    }
}

struct error *foreign_read_pprof(struct foreign_profile *profile, struct bytes contents)
{
    scoped(pprof_reader_deinit) struct pprof_reader reader = {profile, .counting_type = NO_ID};
    list_parts(&reader, contents);
    read_types(&reader);
    read_mappings(&reader);
    read_functions(&reader);
    vec_each (location, &reader.parts[PROFILE_LOCATION])
        read_location(&reader, *location);
    vec_each (sample, &reader.parts[PROFILE_SAMPLE])
        if (!reader.damage)
            read_sample(&reader, *sample);
    if (reader.damage)
        return error_remedy(
            error_new("%s cannot be read as a pprof profile: %s", profile->name, reader.damage),
            "Give a whole profile, as its profiler wrote it.");
    if (reader.nameless)
        note_warning(profile->notes,
                     "%" PRIu64 " addresses in %s have no names, and go by their binaries'.\n"
                     "'go tool pprof -proto PROGRAM FILE' adds them.",
                     reader.nameless, profile->name);
    return NULL;
}
