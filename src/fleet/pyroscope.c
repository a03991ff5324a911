// Pyroscope's push.v1.PusherService, as a Connect request: a list of series, each with its labels
// and a gzipped pprof.
#include "base/clock.h"
#include "base/protobuf.h"
#include "fleet/gzip.h"
#include "fleet/push.h"
#include "profile/foreign/pprof_fields.h"

#include <assert.h>
#include <errno.h>

// clang-format off
enum {
    PUSH_SERIES = 1,
    SERIES_LABEL = 1, SERIES_SAMPLE,
    PAIR_NAME = 1, PAIR_VALUE,
    RAW_PROFILE = 1,
};
// clang-format on

// The server's default limits. It allows 4 MiB in a profile, but a burst of only 2 MiB, unpacked.
enum {
    SAMPLES_MAX = 16000,
    DEPTH_MAX = 1000,
    STRING_MAX = 65535,
    VALUE_MAX = 2048,
    SERIES_LABELS_MAX = 30,
    REQUEST_FULL = 1 * MIB,        // no sample is begun beyond it
    REQUEST_OVERFULL = 1536 * KIB, // and no frame
};

static_assert(LABELS_MAX + 2 <= SERIES_LABELS_MAX, "there is room for __name__ and service_name");

// Its ids are given in the order of writing, from 1.
struct pprof_piece {
    const struct labelled_profile *profile;
    size_t request; // how many went before its own
    size_t earlier; // the size of the pieces before it in that
    struct buffer out;
    struct interner strings;
    struct map mappings, functions, locations;
};

static void piece_deinit(struct pprof_piece *piece)
{
    buffer_free(&piece->out);
    interner_deinit(&piece->strings);
    map_deinit(&piece->mappings);
    map_deinit(&piece->functions);
    map_deinit(&piece->locations);
}

static u32 string_id(struct pprof_piece *piece, const char *text)
{
    size_t known = piece->strings.entries.count;
    u32 id = intern(&piece->strings, text);
    if (id == known)
        put_string_field(&piece->out, PROFILE_STRING, text, STRING_MAX);
    return id;
}

static bool is_new(struct map *ids, u64 key, u32 *id)
{
    size_t fresh = ids->count + 1;
    return (*id = map_intern(ids, key, fresh)) == fresh;
}

static u32 mapping_of(struct pprof_piece *piece, const char *binary, const char *build_id)
{
    u32 file = string_id(piece, binary), build = string_id(piece, build_id), id;
    if (is_new(&piece->mappings, pair_key(file, build), &id)) {
        autobuffer struct buffer mapping = {0};
        put_number(&mapping, MAPPING_ID, id);
        put_number(&mapping, MAPPING_FILE, file);
        put_number(&mapping, MAPPING_BUILD_ID, build);
        put_number(&mapping, MAPPING_HAS_FUNCTIONS, true);
        put_nested(&piece->out, PROFILE_MAPPING, &mapping);
    }
    return id;
}

static u32 function_of(struct pprof_piece *piece, const char *name_text, const char *path)
{
    u32 name = string_id(piece, name_text), file = string_id(piece, path), id;
    if (is_new(&piece->functions, pair_key(name, file), &id)) {
        autobuffer struct buffer function = {0};
        put_number(&function, FUNCTION_ID, id);
        put_number(&function, FUNCTION_NAME, name);
        put_number(&function, FUNCTION_FILE, file);
        put_nested(&piece->out, PROFILE_FUNCTION, &function);
    }
    return id;
}

static void write_location(struct pprof_piece *piece, u32 id, u32 mapping, u32 function, u32 number)
{
    autobuffer struct buffer location = {0}, line = {0};
    put_number(&location, LOCATION_ID, id);
    put_number(&location, LOCATION_MAPPING, mapping);
    put_number(&line, LINE_FUNCTION, function);
    put_number(&line, LINE_NUMBER, number);
    put_nested(&location, LOCATION_LINE, &line);
    put_nested(&piece->out, PROFILE_LOCATION, &location);
}

static u32 location_of(struct pprof_piece *piece, u32 wanted)
{
    u32 id;
    if (is_new(&piece->locations, wanted, &id)) {
        const struct labelled_profile *profile = piece->profile;
        const struct labelled_frame *frame = labelled_frame(profile, wanted);
        autofree char *name = push_function_name(profile, frame);
        u32 mapping = mapping_of(piece, labelled_text(profile, frame->binary),
                                 labelled_text(profile, frame->build_id));
        write_location(piece, id, mapping,
                       function_of(piece, name, labelled_text(profile, frame->file)), frame->line);
    }
    return id;
}

static u32 truncated_location(struct pprof_piece *piece)
{
    u32 id;
    if (is_new(&piece->locations, NO_ID, &id)) {
        u32 mapping = mapping_of(piece, "", "");
        write_location(piece, id, mapping, function_of(piece, TRUNCATED_LABEL, ""), 0);
    }
    return id;
}

// A stack that is too deep keeps its innermost frames, and says that it was cut.
static void write_sample(struct pprof_piece *piece, const struct labelled_row *row)
{
    const struct stack_node *nodes = piece->profile->stacks.nodes.items;
    autobuffer struct buffer sample = {0}, numbers = {0};
    size_t depth = 0;
    for (stack_id stack = row->stack; stack != EMPTY_STACK; stack = nodes[stack].caller) {
        if ((++depth == DEPTH_MAX && nodes[stack].caller != EMPTY_STACK) ||
            piece->earlier + piece->out.size > REQUEST_OVERFULL) {
            put_varint(&numbers, truncated_location(piece));
            break;
        }
        put_varint(&numbers, location_of(piece, nodes[stack].top));
    }
    put_nested(&sample, SAMPLE_LOCATIONS, &numbers);
    put_varint(&numbers, row->weight.samples);
    put_varint(&numbers, row->weight.period);
    put_nested(&sample, SAMPLE_VALUES, &numbers);
    put_nested(&piece->out, PROFILE_SAMPLE, &sample);
}

static void write_type(struct pprof_piece *piece, unsigned field, const char *name,
                       const char *unit)
{
    autobuffer struct buffer type = {0};
    put_number(&type, TYPE_NAME, string_id(piece, name));
    put_number(&type, TYPE_UNIT, string_id(piece, unit));
    put_nested(&piece->out, field, &type);
}

// Returns the row that it stopped at.
static size_t write_pprof(struct pprof_piece *piece, const char *type, size_t first,
                          size_t series_end)
{
    const struct labelled_profile *profile = piece->profile;
    const struct labelled_interval *interval = profile->intervals.items;
    const char *unit = push_type_unit(profile, profile->rows.items[first].event);
    size_t end = first;
    string_id(piece, "");
    write_type(piece, PROFILE_SAMPLE_TYPE, "samples", "count");
    write_type(piece, PROFILE_SAMPLE_TYPE, type, unit);
    write_type(piece, PROFILE_PERIOD_TYPE, type, unit);
    put_number(&piece->out, PROFILE_PERIOD, push_mean_period(profile, first, series_end));
    put_number(&piece->out, PROFILE_TIME, interval->start + piece->request * MILLISECOND);
    put_number(&piece->out, PROFILE_DURATION, interval->end - interval->start);
    do
        write_sample(piece, &profile->rows.items[end++]);
    while (end < series_end && end - first < SAMPLES_MAX &&
           piece->earlier + piece->out.size < REQUEST_FULL);
    return end;
}

static void put_label(struct buffer *series, const char *name, const char *value)
{
    autobuffer struct buffer pair = {0};
    put_field(&pair, PAIR_NAME, name, strlen(name));
    put_string_field(&pair, PAIR_VALUE, value, VALUE_MAX);
    put_nested(series, SERIES_LABEL, &pair);
}

static void put_labels(struct buffer *series, const struct labelled_profile *profile, u32 set,
                       const char *type)
{
    autofree char *name = xasprintf("process_%s", type);
    put_label(series, "__name__", name);
    const char *service = labelled_value(profile, set, LABEL_SERVICE);
    if (!*labelled_value(profile, set, "service_name"))
        put_label(series, "service_name", *service ? service : "unknown");
    struct profile_label labels[LABELS_MAX];
    size_t count = labelled_labels(profile, set, labels);
    for (size_t i = 0; i < count; i++)
        put_label(series, labels[i].key, labels[i].value);
}

// The server takes two profiles of one series and one millisecond for the same, so each request is
// dated a millisecond after the one before, and has a series only once.
static size_t encode(struct buffer *body, const struct labelled_profile *profile, size_t first,
                     size_t request)
{
    size_t unpacked = 0, series_end;
    do {
        const struct labelled_row *row = &profile->rows.items[first];
        scoped(piece_deinit) struct pprof_piece piece = {profile, request, unpacked};
        autofree char *type = push_type_name(profile, row->event);
        autobuffer struct buffer series = {0}, sample = {0}, packed = {0};
        series_end = push_series_end(profile, first);
        first = write_pprof(&piece, type, first, series_end);
        put_labels(&series, profile, row->labels, type);
        unpacked += series.size + piece.out.size;
        put_gzipped(&packed, bytes_of(piece.out.data, piece.out.size));
        put_nested(&sample, RAW_PROFILE, &packed);
        put_nested(&series, SERIES_SAMPLE, &sample);
        put_nested(body, PUSH_SERIES, &series);
    } while (first == series_end && first < profile->rows.count && unpacked < REQUEST_FULL);
    return first;
}

// The answer is a message, so far an empty one. A proxy's login page comes with a 200 too.
static struct error *check_answer(struct backend *backend, struct bytes answer)
{
    for (struct proto_field field; get_field(&answer, &field);)
        continue;
    return answer.overrun ? error_remedy(error_new("its answer is not what Pyroscope would give"),
                                         "Check the URL's port and path.")
                          : NULL;
}

static struct error *send_profile(struct backend *backend, const struct labelled_profile *profile)
{
    static const struct push_format format = {"/push.v1.PusherService/Push", "application/proto",
                                              .encode = encode, .check = check_answer};
    struct error *error = push_profile(backend, &format, profile);
    if (error && error->number == EBADMSG &&
        profile->intervals.items->start + HOUR < clock_read(CLOCK_REALTIME))
        return error_remedy(error, "Pyroscope refuses what is over an hour old, unless its "
                                   "reject_older_than is raised.");
    return error;
}

const struct backend_protocol pyroscope_protocol = {1, sizeof(struct push_progress), send_profile};
