// OTLP profiles over HTTP, as opentelemetry-proto 1.10.0 has them in profiles/v1development. The
// signal is alpha: 1.9.0 numbers the fields of a sample differently.
#include "base/protobuf.h"
#include "fleet/push.h"

#include <errno.h>

// clang-format off
enum {
    EXPORT_RESOURCE_PROFILES = 1, EXPORT_DICTIONARY,
    RESOURCE_PROFILES_RESOURCE = 1, RESOURCE_PROFILES_SCOPE_PROFILES,
    RESOURCE_ATTRIBUTE = 1,
    SCOPE_PROFILES_SCOPE = 1, SCOPE_PROFILES_PROFILE,
    SCOPE_NAME = 1, SCOPE_VERSION,
    PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_TIME, PROFILE_DURATION, PROFILE_PERIOD_TYPE,
    PROFILE_PERIOD, PROFILE_ID,
    TYPE_NAME = 1, TYPE_UNIT,
    SAMPLE_STACK = 1, SAMPLE_ATTRIBUTES, SAMPLE_VALUES = 4,
    MAPPING_FILE = 4, MAPPING_ATTRIBUTES,
    STACK_LOCATIONS = 1,
    LOCATION_MAPPING = 1, LOCATION_LINE = 3, LOCATION_ATTRIBUTES,
    LINE_FUNCTION = 1, LINE_NUMBER,
    FUNCTION_NAME = 1, FUNCTION_FILE = 3,
    ATTRIBUTE_KEY = 1, ATTRIBUTE_VALUE,
    VALUE_TEXT = 1, VALUE_INTEGER = 3,
    ANSWER_PARTIAL_SUCCESS = 1,
    PARTIAL_REJECTED = 1, PARTIAL_MESSAGE,
};

// The fields of the dictionary.
enum otlp_table {
    MAPPINGS = 1, LOCATIONS, FUNCTIONS, LINKS, STRINGS, ATTRIBUTES, STACKS, TABLE_END,
};
// clang-format on

enum {
    REQUEST_FULL = 3 * MIB, // unpacked; a collector that passes it on by gRPC allows 4 MiB
    STRING_MAX = 65535,
};

struct otlp_request {
    const struct labelled_profile *profile;
    struct interner tables[TABLE_END]; // of encoded entries
    struct buffer dictionary;
    struct map location_by_frame;
    size_t samples_size;
};

static void request_deinit(struct otlp_request *request)
{
    for (enum otlp_table table = MAPPINGS; table < TABLE_END; table++)
        interner_deinit(&request->tables[table]);
    buffer_free(&request->dictionary);
    map_deinit(&request->location_by_frame);
}

static bool is_full(const struct otlp_request *request)
{
    return request->dictionary.size + request->samples_size >= REQUEST_FULL;
}

// ---- The dictionary. It has no entry twice, and the first of each table is empty.

// Empties `entry`.
static u32 index_of(struct otlp_request *request, enum otlp_table table, struct buffer *entry)
{
    size_t known = request->tables[table].entries.count;
    u32 index = intern_bytes(&request->tables[table], buffer_string(entry), entry->size);
    if (index == known)
        put_nested(&request->dictionary, table, entry);
    entry->size = 0;
    return index;
}

static u32 string_index(struct otlp_request *request, const char *text)
{
    size_t known = request->tables[STRINGS].entries.count;
    u32 index = intern(&request->tables[STRINGS], text);
    if (index == known)
        put_string_field(&request->dictionary, STRINGS, text, STRING_MAX);
    return index;
}

// Its value is `text`, or if that is NULL, `number`.
static u32 attribute_index(struct otlp_request *request, const char *key, const char *text,
                           u64 number)
{
    autobuffer struct buffer attribute = {0}, value = {0};
    put_number(&attribute, ATTRIBUTE_KEY, string_index(request, key));
    if (text)
        put_string_field(&value, VALUE_TEXT, text, STRING_MAX);
    else
        put_number(&value, VALUE_INTEGER, number);
    put_nested(&attribute, ATTRIBUTE_VALUE, &value);
    return index_of(request, ATTRIBUTES, &attribute);
}

static u32 mapping_index(struct otlp_request *request, const struct labelled_frame *frame)
{
    const char *binary = labelled_text(request->profile, frame->binary);
    const char *build_id = labelled_text(request->profile, frame->build_id);
    autobuffer struct buffer mapping = {0};
    if (*binary)
        put_number(&mapping, MAPPING_FILE, string_index(request, binary));
    if (*build_id)
        put_number(&mapping, MAPPING_ATTRIBUTES,
                   attribute_index(request, "process.executable.build_id.gnu", build_id, 0));
    return index_of(request, MAPPINGS, &mapping);
}

static u32 location_index(struct otlp_request *request, u32 id)
{
    static const char *const frame_types[ORIGIN_COUNT] = {
        [ORIGIN_NATIVE] = "native", [ORIGIN_KERNEL] = "kernel",   [ORIGIN_PYTHON] = "cpython",
        [ORIGIN_JAVA] = "jvm",      [ORIGIN_JAVASCRIPT] = "v8js",
    };
    u32 index = map_get(&request->location_by_frame, id);
    if (index != NO_ID)
        return index;
    const struct labelled_profile *profile = request->profile;
    const struct labelled_frame *frame = labelled_frame(profile, id);
    autofree char *name = push_function_name(profile, frame);
    autobuffer struct buffer function = {0}, line = {0}, location = {0};
    put_number(&function, FUNCTION_NAME, string_index(request, name));
    put_number(&function, FUNCTION_FILE,
               string_index(request, labelled_text(profile, frame->file)));
    put_number(&line, LINE_FUNCTION, index_of(request, FUNCTIONS, &function));
    put_number(&line, LINE_NUMBER, frame->line);
    put_number(&location, LOCATION_MAPPING, mapping_index(request, frame));
    put_nested(&location, LOCATION_LINE, &line);
    if (frame_types[frame->origin])
        put_number(&location, LOCATION_ATTRIBUTES,
                   attribute_index(request, "profile.frame.type", frame_types[frame->origin], 0));
    index = index_of(request, LOCATIONS, &location);
    map_set(&request->location_by_frame, id, index);
    return index;
}

static u32 stack_index(struct otlp_request *request, stack_id stack)
{
    const struct stack_node *nodes = request->profile->stacks.nodes.items;
    autobuffer struct buffer locations = {0}, entry = {0};
    for (; stack != EMPTY_STACK; stack = nodes[stack].caller)
        put_varint(&locations, location_index(request, nodes[stack].top));
    put_nested(&entry, STACK_LOCATIONS, &locations);
    return index_of(request, STACKS, &entry);
}

// ---- Profiles

static void put_sample(struct buffer *out, struct otlp_request *request,
                       const struct labelled_row *row)
{
    const char *thread = labelled_text(request->profile, row->thread);
    autobuffer struct buffer sample = {0};
    put_number(&sample, SAMPLE_STACK, stack_index(request, row->stack));
    if (*thread)
        put_number(&sample, SAMPLE_ATTRIBUTES, attribute_index(request, "thread.name", thread, 0));
    if (row->pid > 0)
        put_number(&sample, SAMPLE_ATTRIBUTES,
                   attribute_index(request, "process.pid", NULL, row->pid));
    put_number(&sample, SAMPLE_VALUES, row->weight.period);
    request->samples_size += sample.size;
    put_nested(out, PROFILE_SAMPLE, &sample);
}

static void put_type(struct buffer *out, unsigned field, struct otlp_request *request, u32 event)
{
    autofree char *name = push_type_name(request->profile, event);
    autobuffer struct buffer type = {0};
    put_number(&type, TYPE_NAME, string_index(request, name));
    put_number(&type, TYPE_UNIT, string_index(request, push_type_unit(request->profile, event)));
    put_nested(out, field, &type);
}

// Returns the row that it stopped at. Its id is the same at each try, so a server can drop repeats.
static size_t put_profile(struct buffer *out, struct otlp_request *request, size_t first)
{
    const struct labelled_profile *profile = request->profile;
    const struct labelled_interval *interval = profile->intervals.items;
    size_t series_end = push_series_end(profile, first), end = first;
    u64 id[] = {interval->sender, pair_key(interval->sequence, first)};
    autobuffer struct buffer message = {0};
    put_type(&message, PROFILE_SAMPLE_TYPE, request, profile->rows.items[first].event);
    put_type(&message, PROFILE_PERIOD_TYPE, request, profile->rows.items[first].event);
    put_number(&message, PROFILE_PERIOD, push_mean_period(profile, first, series_end));
    put_fixed64(&message, PROFILE_TIME, interval->start);
    put_number(&message, PROFILE_DURATION, interval->end - interval->start);
    put_field(&message, PROFILE_ID, id, sizeof id);
    do
        put_sample(&message, request, &profile->rows.items[end++]);
    while (end < series_end && !is_full(request));
    put_nested(out, SCOPE_PROFILES_PROFILE, &message);
    return end;
}

// Where the semantic conventions have a name for a label, it goes by that.
static const char *attribute_key(const char *label)
{
    static const struct profile_label names[] = {
        {LABEL_HOST, "host.name"},
        {LABEL_SERVICE, "service.name"},
        {LABEL_PROCESS, "process.executable.name"},
        {LABEL_CGROUP, "process.linux.cgroup"},
        {LABEL_CONTAINER, "container.id"},
        {LABEL_CMDLINE, "process.command_line"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (streq(label, names[i].key))
            return names[i].value;
    return label;
}

static void put_resource(struct buffer *out, const struct labelled_profile *profile, u32 set)
{
    struct profile_label labels[LABELS_MAX];
    size_t count = labelled_labels(profile, set, labels);
    autobuffer struct buffer resource = {0}, attribute = {0}, value = {0};
    for (size_t i = 0; i < count; i++) {
        put_string_field(&attribute, ATTRIBUTE_KEY, attribute_key(labels[i].key), STRING_MAX);
        put_string_field(&value, VALUE_TEXT, labels[i].value, STRING_MAX);
        put_nested(&attribute, ATTRIBUTE_VALUE, &value);
        put_nested(&resource, RESOURCE_ATTRIBUTE, &attribute);
    }
    put_nested(out, RESOURCE_PROFILES_RESOURCE, &resource);
}

static size_t encode(struct buffer *body, const struct labelled_profile *profile, size_t first,
                     size_t number)
{
    scoped(request_deinit) struct otlp_request request = {profile};
    autobuffer struct buffer resource = {0}, profiles = {0}, scope = {0};
    for (enum otlp_table table = MAPPINGS; table < TABLE_END; table++)
        index_of(&request, table, &scope);
    do {
        put_resource(&resource, profile, profile->rows.items[first].labels);
        put_string_field(&scope, SCOPE_NAME, "stethos", STRING_MAX);
        put_string_field(&scope, SCOPE_VERSION, STETHOS_VERSION, STRING_MAX);
        put_nested(&profiles, SCOPE_PROFILES_SCOPE, &scope);
        first = put_profile(&profiles, &request, first);
        put_nested(&resource, RESOURCE_PROFILES_SCOPE_PROFILES, &profiles);
        put_nested(body, EXPORT_RESOURCE_PROFILES, &resource);
        request.samples_size = body->size;
    } while (first < profile->rows.count && !is_full(&request));
    put_nested(body, EXPORT_DICTIONARY, &request.dictionary);
    return first;
}

// The protocol forbids another try after a partial success.
static struct error *check_answer(struct backend *backend, struct bytes answer)
{
    struct bytes partial = {0}, message = {0};
    u64 rejected = 0;
    for (struct proto_field field; get_field(&answer, &field);)
        if (field.number == ANSWER_PARTIAL_SUCCESS)
            partial = field.contents;
    if (answer.overrun)
        return error_remedy(error_new("its answer is not OTLP"), "Check the URL's port and path.");
    for (struct proto_field field; get_field(&partial, &field);) {
        rejected = field.number == PARTIAL_REJECTED ? field.value : rejected;
        message = field.number == PARTIAL_MESSAGE ? field.contents : message;
    }
    autofree char *said = http_quote(&backend->http, message);
    if (!rejected) {
        if (*said)
            note_warning(backend->notes, "%s says: %s", backend->url.shown, said);
        return NULL;
    }
    struct error *error = error_new("it rejected %" PRIu64 " of a request's profiles%s%s", rejected,
                                    *said ? ": " : "", said);
    error->number = EBADMSG;
    return error;
}

static struct error *send_profile(struct backend *backend, const struct labelled_profile *profile)
{
    static const struct push_format format = {"/v1development/profiles", "application/x-protobuf",
                                              true, encode, check_answer};
    return push_profile(backend, &format, profile);
}

const struct backend_protocol otlp_protocol = {1, sizeof(struct push_progress), send_profile};
