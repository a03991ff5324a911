// Where formats come from: tracefs, and the tracing data in a recording. That is laid out as
//
//     magic, version, whether big-endian (8), size of a long (8), page size (32)
//     "header_page", its size (64) and text; the same for "header_event"
//     the formats of the system "ftrace": a count (32), then a size (64) and text for each
//     a count of other systems (32), then a name and formats for each
//     size (32) and text of kallsyms; the same for printk_formats
//     from version 0.6, size (64) and text of saved_cmdlines
#include "events/tracepoint.h"

#include "base/file.h"
#include "events/tracing/format.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#define MAGIC "\x17\x08\x44tracing"
#define BIG_ENDIAN_HERE (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)
#define LARGEST_FILE (16 * MIB)

static const char *const ring_headers[] = {"header_page", "header_event"};

void tracepoints_deinit(struct tracepoints *set)
{
    vec_free(&set->all);
    vec_free(&set->strings);
    map_deinit(&set->by_id);
    map_deinit(&set->string_at);
    arena_deinit(&set->arena);
}

const struct tracepoint *tracepoints_find(const struct tracepoints *set, u64 id)
{
    u32 index = map_get(&set->by_id, id);
    return index == NO_ID ? NULL : set->all.items[index];
}

// Lines of printk_formats read: 0xffffffff82a0 : "Start context switch"
static void add_strings(struct tracepoints *set, struct bytes text)
{
    char *lines = arena_copy(&set->arena, text.at, text.left);
    for (char *line; (line = strsep(&lines, "\n"));) {
        char *string = strchr(line, '"');
        u64 address = strtoull(line, NULL, 16); // 0 where the kernel hides them
        if (!address || !string || !ends_with(++string, "\""))
            continue;
        string[strlen(string) - (ends_with(string, "\\n\"") ? 3 : 1)] = '\0';
        map_set(&set->string_at, address, set->strings.count);
        vec_push(&set->strings, string);
    }
}

// Only root may read them, and samples mean nearly as much without.
static void read_strings(const char *tracefs, struct buffer *text)
{
    autofree char *path = xasprintf("%s/printk_formats", tracefs);
    if (read_file(path, text, LARGEST_FILE) != 0)
        text->size = 0;
}

static struct error *read_tracefs(const char *path, struct buffer *text)
{
    int failure = read_file(path, text, LARGEST_FILE);
    return failure ? error_errno(failure, "cannot read %s", path) : NULL;
}

struct error *tracepoints_load(struct tracepoints *set, const char *tracefs, const char *name,
                               const struct tracepoint **loaded)
{
    const char *colon = strchr(name, ':');
    if (!colon || strchr(name, '/'))
        return error_new("%s is not the name of a tracepoint", name);
    autofree char *system = xstrndup(name, colon - name);
    autofree char *path = xasprintf("%s/events/%s/%s/format", tracefs, system, colon + 1);
    autobuffer struct buffer text = {0}, strings = {0};
    TRY(read_tracefs(path, &text));
    if (!set->long_size) {
        set->long_size = sizeof(long);
        read_strings(tracefs, &strings);
        add_strings(set, bytes_of(strings.data, strings.size));
    }
    const struct tracepoint *tracepoint = format_add(set, system, bytes_of(text.data, text.size));
    if (loaded)
        *loaded = tracepoint;
    return tracepoint ? NULL : error_new("%s is not a tracepoint's format", path);
}

static struct error *load_wanted(struct tracepoints *set, const char *tracefs, const char *system,
                                 struct map *wanted)
{
    scoped(string_vec_free) string_vec events = {0};
    list_directory(&events, "%s/events/%s", tracefs, system);
    vec_each (event, &events) {
        u64 id = read_number(-1, "%s/events/%s/%s/id", tracefs, system, *event);
        if (map_get(wanted, id) == NO_ID)
            continue;
        autofree char *name = xasprintf("%s:%s", system, *event);
        TRY(tracepoints_load(set, tracefs, name, NULL));
        map_remove(wanted, id);
    }
    return NULL;
}

struct error *tracepoints_load_ids(struct tracepoints *set, const char *tracefs, const u64 *ids,
                                   size_t count)
{
    scoped(map_deinit) struct map wanted = {0};
    for (size_t i = 0; i < count; i++)
        if (!tracepoints_find(set, ids[i]))
            map_set(&wanted, ids[i], i);
    scoped(string_vec_free) string_vec systems = {0};
    if (wanted.count && !list_directory(&systems, "%s/events", tracefs))
        return error_errno(errno, "cannot read %s/events", tracefs);
    for (size_t i = 0; i < systems.count && wanted.count; i++)
        TRY(load_wanted(set, tracefs, systems.items[i], &wanted));
    for (size_t i = 0; i < count; i++)
        if (!tracepoints_find(set, ids[i]))
            return error_new("no tracepoint in %s has the id %" PRIu64, tracefs, ids[i]);
    return NULL;
}

static void put_formats(struct buffer *out, const struct tracepoints *set, const char *system)
{
    autofree char *prefix = xasprintf("%s:", system);
    u32 count = 0;
    vec_each (each, &set->all)
        count += starts_with((*each)->name, prefix);
    put_u32(out, count);
    vec_each (each, &set->all) {
        if (starts_with((*each)->name, prefix)) {
            put_u64(out, strlen((*each)->text));
            put_text(out, (*each)->text);
        }
    }
}

static void put_systems(struct buffer *out, const struct tracepoints *set)
{
    scoped(string_vec_free) string_vec systems = {0};
    vec_each (each, &set->all) {
        autofree char *system = xstrndup((*each)->name, strcspn((*each)->name, ":"));
        if (!streq(system, "ftrace") && !string_vec_has(&systems, system))
            vec_push(&systems, take(system));
    }
    put_formats(out, set, "ftrace");
    put_u32(out, systems.count);
    vec_each (system, &systems) {
        put_cstring(out, *system);
        put_formats(out, set, *system);
    }
}

struct error *tracepoints_serialise(const struct tracepoints *set, const char *tracefs,
                                    struct buffer *out)
{
    put_cstring(out, MAGIC "0.6");
    put_char(out, BIG_ENDIAN_HERE);
    put_char(out, sizeof(long));
    put_u32(out, getpagesize());
    for (size_t i = 0; i < ARRAY_SIZE(ring_headers); i++) {
        autofree char *path = xasprintf("%s/events/%s", tracefs, ring_headers[i]);
        autobuffer struct buffer text = {0};
        TRY(read_tracefs(path, &text));
        put_cstring(out, ring_headers[i]);
        put_u64(out, text.size);
        put_bytes(out, text.data, text.size);
    }
    put_systems(out, set);

    // Symbols and task names are elsewhere in a recording, so those two files are left empty.
    autobuffer struct buffer strings = {0};
    read_strings(tracefs, &strings);
    put_u32(out, 0);
    put_u32(out, strings.size);
    put_bytes(out, strings.data, strings.size);
    put_u64(out, 0);
    return NULL;
}

// Returns how many were not formats.
static size_t parse_formats(struct tracepoints *set, const char *system, struct bytes *in)
{
    size_t damaged = 0;
    for (u32 count = get_u32(in); count && !in->overrun; count--) {
        struct bytes text = get_slice(in, get_u64(in));
        damaged += !text.left || strlen(system) > NAME_MAX || !format_add(set, system, text);
    }
    return damaged;
}

struct error *tracepoints_parse(struct tracepoints *set, const void *data, size_t size)
{
    struct bytes in = bytes_of(data, size);
    bool has_magic = starts_with(get_cstring(&in), MAGIC);
    in.swap = (get_u8(&in) != 0) != BIG_ENDIAN_HERE;
    u8 long_size = get_u8(&in);
    if (!has_magic || (long_size != 4 && long_size != 8))
        return error_new("the tracepoint formats are of an unknown kind");
    set->swap = in.swap;
    set->long_size = long_size;
    set->page_size = get_u32(&in);
    for (size_t i = 0; i < ARRAY_SIZE(ring_headers); i++) {
        get_cstring(&in);
        get_slice(&in, get_u64(&in));
    }

    size_t damaged = parse_formats(set, "ftrace", &in);
    for (u32 count = get_u32(&in); count && !in.overrun; count--)
        damaged += parse_formats(set, get_cstring(&in), &in);
    get_slice(&in, get_u32(&in)); // kallsyms
    add_strings(set, get_slice(&in, get_u32(&in)));
    if (in.overrun)
        return error_new("the tracepoint formats are cut short");
    return damaged ? error_new("%zu of the tracepoint formats cannot be read", damaged) : NULL;
}
