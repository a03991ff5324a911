// From a foreign profile to a recording. Each place gets an address that says its binary and its
// function, and the recording's images are given the names at those addresses.
#include "profile/foreign/foreign.h"

#include "base/file.h"
#include "perfdata/writer.h"
#include "profile/import.h"
#include "profile/named_frames.h"

#include <errno.h>
#include <sys/mman.h>

enum {
    PLACE_BITS = 24,
    FUNCTION_BITS = 24,
    BINARY_SHIFT = PLACE_BITS + FUNCTION_BITS,
    BINARIES_MAX = (1 << 15) - 2,
    PLACES_MAX = 1 << (PLACE_BITS - 1),
    NAME_SIZE_MAX = 255,          // of a binary or a thread
    CHAIN_WORDS_MAX = 8100,       // fit in a record
    SAMPLE_WORDS = 8,             // besides its chain
    REPEATED_WORDS_MAX = 1 << 27, // of all samples that are written again for their counts
};

struct place_key {
    u32 binary;
    struct foreign_call calls[];
};

void foreign_deinit(struct foreign_profile *profile)
{
    header_deinit(&profile->header);
    interner_deinit(&profile->texts);
    interner_deinit(&profile->binaries);
    interner_deinit(&profile->places);
    vec_free(&profile->chains);
    vec_free(&profile->samples);
    vec_free(&profile->addresses);
}

u32 foreign_event(struct foreign_profile *profile, const char *name, bool is_clock)
{
    bool is_cpu = starts_with(name, "cpu");
    struct perf_event_attr attr = {
        .type = is_clock ? PERF_TYPE_SOFTWARE : FOREIGN_EVENT_TYPE,
        .size = sizeof attr,
        .config = !is_clock ? profile->header.events.count
                  : is_cpu  ? PERF_COUNT_SW_CPU_CLOCK
                            : PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = 1,
        .sample_id_all = true,
    };
    autofree char *short_name = xstrndup(name, NAME_SIZE_MAX);
    struct recorded_event *event = header_add_event(&profile->header, &attr, short_name);
    header_add_id(&profile->header, event, event->index + 1);
    return event->index;
}

// A name that is no path, and none of the kernel's, makes an image for which no file is sought.
u32 foreign_binary(struct foreign_profile *profile, struct slice path, bool is_kernel)
{
    if (is_kernel)
        return intern(&profile->binaries, KERNEL_NAME);
    autofree char *whole = xstrndup(path.at, slice_size(path));
    const char *name = path_base(whole) + strspn(path_base(whole), "[");
    size_t size = MIN(strlen(name), NAME_SIZE_MAX);
    size -= size && name > path_base(whole) && name[size - 1] == ']';
    return size && !streq(name, "unknown]") ? intern_bytes(&profile->binaries, name, size)
                                            : intern(&profile->binaries, "[unknown]");
}

u32 foreign_unknown(struct foreign_profile *profile, u32 binary)
{
    autobuffer struct buffer name = {0};
    put_unknown_function(&name, interned(&profile->binaries, binary));
    return intern(&profile->texts, buffer_string(&name));
}

u32 foreign_place(struct foreign_profile *profile, u32 binary, const struct foreign_call *calls,
                  size_t count)
{
    assert(count && count <= FOREIGN_INLINED_MAX);
    u32 key[1 + FOREIGN_INLINED_MAX * sizeof *calls / sizeof(u32)];
    key[0] = binary;
    memcpy(key + 1, calls, count * sizeof *calls);
    return intern_bytes(&profile->places, key, sizeof binary + count * sizeof *calls);
}

// ---- Addresses

static const struct place_key *place_at(const struct foreign_profile *profile, u32 place,
                                        size_t *calls)
{
    const struct interned *entry = &profile->places.entries.items[place];
    *calls = (entry->size - sizeof(struct place_key)) / sizeof(struct foreign_call);
    return (const struct place_key *)entry->data;
}

static u64 start_of_binary(u32 binary)
{
    return (u64)(binary + 1) << BINARY_SHIFT;
}

// Each is odd, since a caller's frame is named by the byte before its address.
static struct error *make_addresses(struct foreign_profile *profile)
{
    if (profile->binaries.entries.count > BINARIES_MAX ||
        profile->places.entries.count > PLACES_MAX)
        return error_new("%s has more than %d binaries or %d places in code", profile->name,
                         BINARIES_MAX, PLACES_MAX);
    scoped(map_deinit) struct map functions = {0};
    for (u32 place = 0; place < profile->places.entries.count; place++) {
        size_t count;
        const struct place_key *key = place_at(profile, place, &count);
        u64 function = map_intern(&functions, pair_key(key->binary, key->calls[count - 1].function),
                                  functions.count);
        vec_push(&profile->addresses,
                 start_of_binary(key->binary) | function << PLACE_BITS | (2 * place + 1));
    }
    return NULL;
}

static bool is_kernel(const struct foreign_profile *profile, u32 binary)
{
    return streq(interned(&profile->binaries, binary), KERNEL_NAME);
}

struct image *foreign_image(const struct foreign_profile *profile, struct images *images,
                            u32 binary)
{
    enum image_kind kind = is_kernel(profile, binary) ? IMAGE_KERNEL : IMAGE_OTHER;
    return images_get(images, &(struct image_key){kind, interned(&profile->binaries, binary)});
}

static void give_names(const struct foreign_profile *profile, struct images *images)
{
    autovec VEC(const char *) texts = {0};
    vec_each (text, &profile->texts.entries)
        vec_push(&texts, NULL);
#define KEPT(id)       \
    (texts.items[id] = \
         texts.items[id] ?: intern_text(&images->strings, interned(&profile->texts, id)))
    scoped(map_deinit) struct map named = {0};
    for (u32 place = 0; place < profile->addresses.count; place++) {
        size_t count;
        const struct place_key *key = place_at(profile, place, &count);
        struct image *image = foreign_image(profile, images, key->binary);
        image->stored.present = true;
        u64 address = profile->addresses.items[place], start = address >> PLACE_BITS << PLACE_BITS;
        if (map_intern(&named, start, place) == place)
            symtab_add(
                &image->stored.functions,
                &(struct symbol){start, 1 << PLACE_BITS, KEPT(key->calls[count - 1].function)});
        map_set(&image->stored.first_source, address, image->stored.sources.count);
        map_set(&image->stored.first_source, address - 1, image->stored.sources.count);
        for (const struct foreign_call *call = key->calls; count--; call++)
            vec_push(&image->stored.sources,
                     (struct source){count ? KEPT(call->function) : NULL,
                                     call->file == NO_ID ? NULL : KEPT(call->file), call->line});
    }
#undef KEPT
}

// ---- Records

struct foreign_writer {
    struct foreign_profile *profile;
    struct writer writer;
    struct map comms, mapped; // by thread; by thread and binary
    u32 kernel;               // among the binaries, or NO_ID
    u64_vec chain;
    u64 cut; // stacks that were too deep
};

static void foreign_writer_deinit(struct foreign_writer *out)
{
    writer_deinit(&out->writer);
    map_deinit(&out->comms);
    map_deinit(&out->mapped);
    vec_free(&out->chain);
}

static void announce_thread(struct foreign_writer *out, const struct sample *sample, u32 comm)
{
    if (map_get(&out->comms, (u32)sample->tid) == comm)
        return;
    map_set(&out->comms, (u32)sample->tid, comm);
    struct buffer *records = &out->writer.records;
    autofree char *name = xstrndup(interned(&out->profile->texts, comm), NAME_SIZE_MAX);
    size_t start = record_begin(records, PERF_RECORD_COMM, 0);
    encode_comm(records, start, &(struct comm_record){sample->pid, sample->tid, name});
    encode_sample_id(records, sample);
    record_end(records, start);
}

static void announce_binary(struct foreign_writer *out, const struct sample *sample, u32 binary)
{
    bool in_kernel = binary == out->kernel;
    u32 fresh = out->mapped.count;
    if (map_intern(&out->mapped, pair_key(in_kernel ? 0 : sample->tid, binary), fresh) != fresh)
        return;
    struct buffer *records = &out->writer.records;
    size_t start = record_begin(records, PERF_RECORD_MMAP,
                                in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER);
    encode_mapping(records, start,
                   &(struct mapping_record){sample->pid, sample->tid, start_of_binary(binary),
                                            start_of_binary(0),
                                            .path = interned(&out->profile->binaries, binary)});
    encode_sample_id(records, sample);
    record_end(records, start);
}

static void make_chain(struct foreign_writer *out, const struct foreign_sample *from,
                       const struct sample *sample)
{
    const struct foreign_profile *profile = out->profile;
    out->chain.count = 0;
    size_t depth = 0;
    for (u64 context = 0; depth < from->depth && out->chain.count < CHAIN_WORDS_MAX; depth++) {
        u64 address = profile->addresses.items[profile->chains.items[from->first + depth]];
        u32 binary = (address >> BINARY_SHIFT) - 1;
        announce_binary(out, sample, binary);
        u64 own = binary == out->kernel ? (u64)PERF_CONTEXT_KERNEL : (u64)PERF_CONTEXT_USER;
        if (own != context)
            vec_push(&out->chain, context = own);
        vec_push(&out->chain, address);
    }
    out->cut += depth < from->depth;
}

static struct error *write_sample(struct foreign_writer *out, const struct foreign_sample *from,
                                  u64 count)
{
    const struct recorded_event *event = out->profile->header.events.items[from->event];
    struct sample sample = {event,
                            .time = from->time,
                            .id = event->index + 1,
                            .pid = from->pid,
                            .tid = from->tid,
                            .cpu = from->cpu};
    announce_thread(out, &sample, from->comm);
    make_chain(out, from, &sample);
    const u64 *chain = out->chain.items;
    bool in_kernel = from->depth && chain[0] == (u64)PERF_CONTEXT_KERNEL;
    struct buffer *records = &out->writer.records;
    for (u64 i = 0; i < count; i++) {
        size_t start = record_begin(records, PERF_RECORD_SAMPLE,
                                    in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER);
        put_u64(records, sample.id);
        put_u64(records, from->depth ? chain[1] : 0);
        put_u32(records, sample.pid);
        put_u32(records, sample.tid);
        if (event->attr.sample_type & PERF_SAMPLE_TIME)
            put_u64(records, sample.time);
        if (event->attr.sample_type & PERF_SAMPLE_CPU)
            put_u64(records, (u32)sample.cpu);
        put_u64(records, from->period / count + (i < from->period % count));
        put_u64(records, out->chain.count);
        put_bytes(records, chain, out->chain.count * sizeof *chain);
        if (out->profile->has_tags)
            put_u64(records, from->tag);
        record_end(records, start);
        if (records->size >= MIB)
            TRY(writer_flush(&out->writer));
    }
    return NULL;
}

static int compare_samples(const void *left, const void *right)
{
    const struct foreign_sample *a = left, *b = right;
    return COMPARE(a->time, b->time) ?: COMPARE(a->first, b->first);
}

// Settles which fields the samples have, and whether there is room to write each `count` times.
static struct error *survey(struct foreign_profile *profile, bool *repeats)
{
    u64 fields = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                 PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN |
                 (profile->has_tags ? PERF_SAMPLE_CGROUP : 0);
    unsigned __int128 words = 0, weight = 0;
    vec_each (sample, &profile->samples) {
        assert(sample->count);
        fields &= ~(u64)(sample->time == NO_FOREIGN_TIME ? PERF_SAMPLE_TIME : 0);
        fields &= ~(u64)(sample->cpu < 0 ? PERF_SAMPLE_CPU : 0);
        words += (unsigned __int128)(sample->count - 1) * (sample->depth + SAMPLE_WORDS);
        weight += sample->period;
    }
    if (weight > FOLDED_WEIGHT_MAX)
        return error_new("the weights in %s add up to more than 10^18", profile->name);
    vec_each (event, &profile->header.events)
        (*event)->attr.sample_type = fields;
    if (fields & PERF_SAMPLE_TIME)
        vec_sort(&profile->samples, compare_samples);
    if (!(*repeats = words <= REPEATED_WORDS_MAX))
        note_warning(profile->notes,
                     "%s stands for very many samples, so each stack counts as one, with the "
                     "weight of them all",
                     profile->name);
    return NULL;
}

static struct error *write_recording(struct foreign_profile *profile, int fd)
{
    bool repeats = false;
    TRY(make_addresses(profile));
    TRY(survey(profile, &repeats));
    scoped(foreign_writer_deinit) struct foreign_writer out = {
        profile, .kernel = interner_find(&profile->binaries, KERNEL_NAME, strlen(KERNEL_NAME))};
    TRY(writer_begin(&out.writer, &(struct writer_options){fd, profile->name, .compression = 1},
                     &profile->header));
    vec_each (sample, &profile->samples)
        TRY(write_sample(&out, sample, repeats ? sample->count : 1));
    if (out.cut)
        note_warning(profile->notes, "%" PRIu64 " stacks of %s keep only their innermost %d frames",
                     out.cut, profile->name, CHAIN_WORDS_MAX - 1);
    TRY(writer_flush(&out.writer));
    return writer_finish(&out.writer);
}

// ---- Opening

struct error *foreign_open(struct foreign_profile *profile, struct recording *recording,
                           const struct stream_options *options)
{
    struct stream_options own = *options;
    own.symbols = (struct symbol_options){0};
    autoclose int fd = memfd_create("imported", MFD_CLOEXEC);
    if (fd < 0)
        return error_errno(errno, "cannot convert %s", profile->name);
    TRY(write_recording(profile, fd));
    autofree char *path = xasprintf("/proc/self/fd/%d", fd);
    TRY(recording_open(recording, path, &own, profile->notes));
    free(recording->reader.input.name);
    recording->stream.name = recording->reader.input.name = xstrdup(profile->name);
    recording->is_imported = true;
    give_names(profile, &recording->stream.images);
    return NULL;
}

bool input_is_plain_text(struct input *input)
{
    return input_is_text(input) &&
           !looks_like_pprof(bytes_of(input->window.at, input->window.left));
}

// Leaves the profile without events if the input is of no known format.
static struct error *read_any(struct foreign_profile *profile, struct input *input)
{
    if (!input->window.left)
        return NULL;
    TRY(input_map(input));
    struct bytes contents = bytes_of(input->window.at, input->window.left);
    if (looks_like_pprof(contents))
        return input->is_cut
                   ? error_remedy(error_new("%s is cut short", input->name), "Copy it again.")
                   : foreign_read_pprof(profile, contents);
    if (!input_is_text(input))
        return NULL;
    struct line_reader reader;
    TRY(line_reader_init(&reader, input));
    return (text_is_script(&reader) ? foreign_read_script : foreign_read_folded)(profile, &reader);
}

struct error *recording_import(struct recording *recording, struct error *refusal,
                               const struct stream_options *options, struct notes *notes)
{
    autofree char *name = xstrdup(recording->reader.input.name);
    struct stat status = recording->reader.input.status;
    scoped(foreign_deinit) struct foreign_profile profile = {name, notes};
    struct error *error = read_any(&profile, &recording->reader.input);
    if (!error && !profile.header.events.count)
        return refusal;
    error_free(refusal);
    TRY(error);
    if (options->symbols.kallsyms || options->symbols.vmlinux)
        note_warning(notes, "%s has its own names, so no other file is read for them", name);
    recording_close(recording);
    *recording = (struct recording){0};
    TRY(foreign_open(&profile, recording, options));
    recording->reader.input.status = status;
    recording->stream.images.recorded_at = S_ISREG(status.st_mode) ? status.st_mtime : 0;
    return NULL;
}
