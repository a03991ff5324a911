#include "symbols/jit/dump.h"

#include "symbols/jit/lines.h"

#define MAGIC 0x4a695444U
#define RECORD_SIZE_MAX (64 * MIB)
#define V8_PADDING 0xdeadbeefU // how it signs the header

enum {
    HEADER_SIZE = 40,
    RECORD_HEAD_SIZE = 16,
    LOAD_HEAD_SIZE = 56,
    TYPE_MAX = 255, // later versions may add some
    FLAG_CYCLE_TIMES = 1
};

enum {
    CODE_LOAD,
    CODE_MOVE,
    CODE_LINES,
    CODE_CLOSE,
    CODE_UNWIND
};

bool jit_is_dump(const char *path)
{
    return starts_with(path_base(path), "jit-") && ends_with(path, ".dump");
}

static bool take_header(struct jit_dump *dump, struct bytes *bytes, struct notes *notes)
{
    struct bytes header = *bytes;
    header.swap = false;
    u32 magic = get_u32(&header);
    bytes->swap = header.swap = dump->swap = magic != MAGIC;
    get_u32(&header); // the version
    u32 size = get_u32(&header);
    get_u32(&header); // the machine
    dump->from_v8 = get_u32(&header) == V8_PADDING;
    get_bytes(&header, sizeof(u32) + sizeof(u64)); // the process and the time
    dump->timed = !(get_u64(&header) & FLAG_CYCLE_TIMES) && dump->same_clock;
    if ((dump->swap && magic != __builtin_bswap32(MAGIC)) || size < HEADER_SIZE ||
        !get_bytes(bytes, size))
        return false;
    if (!dump->timed)
        note_warning(notes,
                     "%s keeps time by another clock than the recording, so where an address was "
                     "reused, the last name counts.%s",
                     dump->file.path, dump->same_clock ? "" : "\nRecord with -k mono.");
    return true;
}

static void complain(struct jit_dump *dump, u64 position)
{
    if (!dump->damaged_at)
        dump->damaged_at = position + 1;
}

static bool take_unwind(struct jit_dump *dump, struct bytes body)
{
    u64 size = get_u64(&body), header_size = get_u64(&body);
    bool mapped = get_u64(&body) >= size;
    dump->unwind = jit_table_unwind(&dump->table, get_slice(&body, size), header_size, mapped);
    return !body.overrun;
}

static bool add_numbered(struct jit_dump *dump, struct jit_code code, u64 size, u64 index)
{
    size_t id = dump->table.codes.count;
    bool sound = jit_table_add(&dump->table, code, size);
    if (dump->table.codes.count > id)
        map_set(&dump->by_index, index, id);
    return sound;
}

// `end` is where the record ends in the file.
static bool take_load(struct jit_dump *dump, struct bytes body, u64 time, u64 end)
{
    get_bytes(&body, 2 * sizeof(u64)); // the task, and a second address that nobody sets apart
    struct jit_code code = {.start = get_u64(&body), .time = time, .from_dump = true};
    u64 size = get_u64(&body), index = get_u64(&body);
    code.name = jit_table_name(&dump->table, get_cstring(&body));
    code.bytes_at = size <= body.left ? end - body.left : 0;
    if (body.overrun || (size > body.left && body.left >= sizeof(u64))) // all its bytes, or none
        return false;
    code.size = size;
    struct bytes lines = {(u8 *)dump->lines.data, dump->lines.size, dump->swap};
    dump->lines.size = 0;
    if (lines.left && !jit_read_lines(&dump->table, &code, lines, dump->from_v8))
        complain(dump, end - body.left);
    code.unwind = take(dump->unwind);
    return add_numbered(dump, code, size, index);
}

static bool take_move(struct jit_dump *dump, struct bytes body, u64 time)
{
    get_bytes(&body, 3 * sizeof(u64)); // as in a load, and the old address
    u64 start = get_u64(&body);
    get_u64(&body); // the size, which cannot change
    u64 index = get_u64(&body);
    u32 id = map_get(&dump->by_index, index);
    if (body.overrun || id == NO_ID)
        return !body.overrun;
    struct jit_code code = *dump->table.codes.items[id];
    if (dump->timed)
        jit_table_add(&dump->table, (struct jit_code){code.start, time, .from_dump = true},
                      code.size);
    code.start = start;
    code.time = time;
    code.order = code.stored = 0;
    return add_numbered(dump, code, code.size, index);
}

static bool take_record(struct jit_dump *dump, u32 type, struct bytes body, u64 time, u64 end)
{
    switch (type) {
    case CODE_LOAD:
        return take_load(dump, body, time, end);
    case CODE_MOVE:
        return take_move(dump, body, time);
    case CODE_LINES:
        dump->lines.size = 0;
        put_bytes(&dump->lines, body.at, body.left);
        return true;
    case CODE_UNWIND:
        return take_unwind(dump, body);
    default:
        return true;
    }
}

// A load says some things twice, so it can be picked out of noise.
static bool starts_load(struct bytes bytes)
{
    u64 type = get_u32(&bytes), size = get_u32(&bytes);
    if (type != CODE_LOAD || size <= LOAD_HEAD_SIZE)
        return false;
    get_bytes(&bytes, 2 * sizeof(u64)); // the time and the task
    u64 start = get_u64(&bytes), again = get_u64(&bytes), code_size = get_u64(&bytes);
    return start && start == again && code_size && code_size < size - LOAD_HEAD_SIZE &&
           size - LOAD_HEAD_SIZE - code_size <= JIT_NAME_MAX;
}

// Moves `rest` past the whole records. After damage, it carries on from the next load.
static void take_records(struct jit_dump *dump, struct bytes *rest, bool finished)
{
    u64 end = dump->file.position + dump->file.unread.size;
    while (rest->left >= (dump->astray ? LOAD_HEAD_SIZE : RECORD_HEAD_SIZE)) {
        if (dump->astray && !starts_load(*rest)) {
            get_u8(rest);
            continue;
        }
        struct bytes ahead = *rest;
        u32 type = get_u32(&ahead), size = get_u32(&ahead);
        u64 time = get_u64(&ahead) * dump->timed;
        bool plausible = type <= TYPE_MAX && size >= RECORD_HEAD_SIZE && size <= RECORD_SIZE_MAX;
        if (plausible && size > rest->left && !finished)
            return;
        struct bytes body = get_slice(&ahead, size - RECORD_HEAD_SIZE);
        dump->astray =
            !plausible || body.overrun || !take_record(dump, type, body, time, end - ahead.left);
        if (dump->astray) {
            complain(dump, end - rest->left);
            dump->lines.size = 0;
            dump->unwind = NULL;
            get_u8(rest);
        } else {
            *rest = ahead;
        }
    }
}

static void take_unread(struct jit_dump *dump, bool finished, struct notes *notes)
{
    struct jit_file *file = &dump->file;
    struct bytes rest = {(u8 *)file->unread.data, file->unread.size, dump->swap};
    if (file->position == 0 && rest.left < HEADER_SIZE && !(finished && rest.left))
        return;
    if (file->position == 0 && (dump->abandoned = !take_header(dump, &rest, notes))) {
        note_warning(notes, "%s is not read: it does not start as a jitdump does", file->path);
        return;
    }
    take_records(dump, &rest, finished);
    jit_file_consume(file, file->unread.size - rest.left);
    if (finished && rest.left)
        complain(dump, file->position);
    if (dump->damaged_at)
        note_warning(notes, "%s is damaged or cut near byte %" PRIu64 ", so names may be missing",
                     file->path, dump->damaged_at - 1);
}

void jit_dump_read(struct jit_dump *dump, bool finished, struct notes *notes)
{
    if (dump->abandoned || !jit_file_open(&dump->file, notes))
        return;
    while (!dump->abandoned && jit_file_read(&dump->file))
        take_unread(dump, false, notes);
    if (!dump->abandoned && finished)
        take_unread(dump, true, notes);
}

// The name comes right before them, which shows that this is still the same file.
bool jit_dump_instructions(struct jit_dump *dump, const struct jit_code *code, struct buffer *out)
{
    char name[JIT_NAME_MAX + 1];
    size_t length = strlen(code->name) + 1;
    if (code->bytes_at < length || code->size > RECORD_SIZE_MAX ||
        !jit_file_open(&dump->file, NULL) ||
        !jit_file_read_at(&dump->file, name, length, code->bytes_at - length) ||
        memcmp(name, code->name, length) != 0 ||
        !jit_file_read_at(&dump->file, buffer_reserve(out, code->size), code->size, code->bytes_at))
        return false;
    out->size += code->size;
    return true;
}

void jit_dump_deinit(struct jit_dump *dump)
{
    jit_file_deinit(&dump->file);
    jit_table_deinit(&dump->table);
    map_deinit(&dump->by_index);
    buffer_free(&dump->lines);
}
