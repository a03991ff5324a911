// Reads the parts of a perf.data file around its records: header, attrs and feature sections.
#include "perfdata/features.h"
#include "perfdata/reader.h"

static struct error *damaged(const struct reader *reader, const char *what)
{
    return error_remedy(error_new("%s is cut short or damaged: %s", reader->input.name, what),
                        "Copy it again, or make a new one with 'stethos record'.");
}

static struct error *foreign(const struct reader *reader)
{
    const char *name = reader->input.name;
    const struct window *start = &reader->input.window;
    bool is_program = start->left >= 4 && memcmp(start->at, "\177ELF", 4) == 0;
    struct error *error =
        error_new("%s is %s", name, start->left ? "not a perf.data recording" : "empty");
    error->number = NOT_A_RECORDING;
    if (start->left == 0)
        return error_remedy(error, "Make a recording with 'stethos record -g COMMAND'.");
    if (is_program)
        return error_remedy(error, "It is a program. To profile it: stethos record -g %s", name);
    return error_remedy(error, "Name a file that 'stethos record' or 'perf record' wrote.");
}

static struct file_section get_section(struct bytes *bytes)
{
    u64 offset = get_u64(bytes);
    return (struct file_section){offset, get_u64(bytes)};
}

static struct bytes section_bytes(struct bytes file, struct file_section section)
{
    return bytes_range(file, section.offset, section.size);
}

static struct error *read_events(struct reader *reader, struct bytes file, struct bytes attrs,
                                 u64 entry_size)
{
    if (entry_size < PERF_ATTR_SIZE_VER0 + sizeof(struct file_section) || attrs.overrun ||
        attrs.left < entry_size || attrs.left / entry_size > EVENTS_MAX)
        return damaged(reader, "its list of events cannot be read");
    u64 id_bytes = 0;
    while (attrs.left >= entry_size) {
        struct perf_event_attr attr =
            get_stored_attr(&attrs, entry_size - sizeof(struct file_section));
        struct recorded_event *event = header_add_event(&reader->header, &attr, NULL);
        struct bytes ids = section_bytes(file, get_section(&attrs));
        if (ids.overrun || (id_bytes += ids.left) > file.left)
            return damaged(reader, "its events' ids cannot be read");
        while (ids.left >= sizeof(u64))
            header_add_id(&reader->header, event, get_u64(&ids));
    }
    return NULL;
}

// The bitmap is an array of the writer's longs, so in the other byte order their width matters.
// Every perf records the host's name, which shows whether 64 bits was the right guess.
static void get_feature_bits(struct bytes bitmap, u64 bits[FEATURE_COUNT / 64])
{
    struct bytes first = bitmap;
    bool narrow = bitmap.swap && !(get_u64(&first) >> FEATURE_HOSTNAME & 1);
    for (size_t i = 0; i < FEATURE_COUNT / 64; i++) {
        u64 word = get_u64(&bitmap);
        bits[i] = narrow ? word << 32 | word >> 32 : word;
    }
}

// Returns the offset at which the last of them ends.
static u64 read_features(struct reader *reader, struct bytes file, struct bytes bitmap)
{
    struct header *header = &reader->header;
    u64 bits[FEATURE_COUNT / 64], copied = 0, end = reader->end;
    get_feature_bits(bitmap, bits);
    struct bytes table = file;
    get_bytes(&table, reader->end);
    for (unsigned feature = 0; feature < FEATURE_COUNT; feature++) {
        if (!(bits[feature / 64] >> feature % 64 & 1))
            continue;
        struct file_section section = get_section(&table);
        struct bytes contents = section_bytes(file, section);
        // These can take many megabytes, which only the first thread's reader has a use for.
        bool is_bulky = feature == FEATURE_BPF_PROG_INFO || feature == FEATURE_BPF_BTF;
        if (table.overrun || contents.overrun || (copied += contents.left) > file.left)
            reader->cut_short = true;
        else if (!is_bulky || !reader->is_shared_out)
            put_bytes(header_set_feature(header, feature), contents.at, contents.left);
        end = MAX(end, section.offset + section.size);
    }
    return end;
}

static bool find_tail_seal(struct bytes file, struct seal *seal)
{
    return seal_at(bytes_range(file, offsetof(struct sealed_header, tail), sizeof *seal), seal);
}

// It is what the seal covers beyond the features, unless it is listed among them.
static void read_own_section(struct reader *reader, struct bytes file, u64 start)
{
    struct seal tail;
    if (!find_tail_seal(file, &tail) || start >= reader->end + tail.size)
        return;
    struct bytes section = bytes_range(file, start, reader->end + tail.size - start);
    if (!section.overrun)
        put_bytes(header_set_feature(&reader->header, FEATURE_STETHOS), section.at, section.left);
}

static bool head_is_intact(struct bytes file, struct seal seal)
{
    return seal.size >= sizeof(struct sealed_header) && seal.size <= file.left &&
           seal_equal(seal, seal_of_head(file.at, seal.size));
}

// Without its features, a file of ours reads like one that was never finished.
static bool tail_is_intact(struct reader *reader, struct bytes file)
{
    struct seal seal = {0};
    find_tail_seal(file, &seal);
    struct bytes tail = bytes_range(file, reader->end, seal.size);
    reader->damaged = !tail.overrun && !seal_equal(seal, seal_of(tail.at, tail.left));
    if (reader->damaged)
        note_warning(reader->notes,
                     "%s is damaged after byte %" PRIu64 ": a checksum does not match. Its "
                     "samples are read without the source lines and totals stored there.",
                     reader->input.name, reader->end);
    return !tail.overrun && !reader->damaged;
}

static struct error *read_file_layout(struct reader *reader, u64 header_size)
{
    struct header *header = &reader->header;
    struct input *input = &reader->input;
    TRY(input_map(input));
    struct bytes file = {input->mapping, input->size, header->swap, false};
    struct seal seal;
    bool is_sealed =
        seal_at(bytes_range(file, offsetof(struct sealed_header, head), sizeof seal), &seal);
    if (is_sealed && !head_is_intact(file, seal))
        return damaged(reader, "its header does not match its checksum");
    struct bytes fields = bytes_range(file, PIPE_HEADER_SIZE, header_size - PIPE_HEADER_SIZE);
    u64 entry_size = get_u64(&fields);
    struct bytes attrs = section_bytes(file, get_section(&fields));
    header->data = get_section(&fields);
    get_section(&fields);
    if (fields.overrun)
        return damaged(reader, "its header is incomplete");
    TRY(read_events(reader, file, attrs, entry_size));
    if (!input_skip(input, header->data.offset))
        return damaged(reader, "it ends before its first record");

    reader->position = header->data.offset;
    reader->unfinished = header->data.size == 0;
    reader->cut_short = reader->unfinished || header->data.size > input->window.left;
    reader->end = reader->cut_short ? input->size : header->data.offset + header->data.size;
    reader->sealed_end = is_sealed ? reader->position : UNSEALED;
    reader->cut_short = reader->cut_short || (is_sealed && !tail_is_intact(reader, file));
    if (!reader->cut_short)
        read_own_section(reader, file, read_features(reader, file, fields));
    reader->lost_its_end = reader->cut_short && !reader->unfinished && !reader->damaged;
    return NULL;
}

struct error *reader_read_layout(struct reader *reader)
{
    struct input *input = &reader->input;
    if (!input_want(input, sizeof(u64)))
        return input->window.left && memcmp(input->window.at, "PERFILE2", input->window.left) == 0
                   ? damaged(reader, "its header is incomplete")
                   : foreign(reader);
    u64 magic = load_u64(input->window.at);
    bool swap = magic == __builtin_bswap64(PERF_MAGIC);
    if (magic != PERF_MAGIC && magic != PERF_OLD_MAGIC && !swap)
        return foreign(reader);
    if (!input_want(input, PIPE_HEADER_SIZE))
        return damaged(reader, "its header is incomplete");

    u64 size = load_u64(input->window.at + sizeof magic);
    // The old magic is text, so only the size tells the byte order.
    reader->header.swap = swap || (magic == PERF_OLD_MAGIC && size > UINT32_MAX);
    size = reader->header.swap ? __builtin_bswap64(size) : size;
    if (size != PIPE_HEADER_SIZE)
        return read_file_layout(reader, size);
    reader->header.piped = true;
    reader->position = PIPE_HEADER_SIZE;
    reader->end = input->mapping ? input->size : UINT64_MAX;
    window_take(&input->window, PIPE_HEADER_SIZE);
    return NULL;
}
