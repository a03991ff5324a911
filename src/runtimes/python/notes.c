#include "runtimes/python/notes.h"

#include "runtimes/python/lines.h"

#include <unistr.h>

enum {
    CODES_BYTES_MAX = 12 * MIB,
    IDENTITIES_MAX = 65000,
    CODE_FRAMES_MAX = 1 << 18,
    LINE_TABLE_MAX = 4 * MIB,
};

struct python_code {
    u32 name, file, lines; // among the texts
    u32 minor;             // the version that the line table is for
    i32 first_line;
};

void python_codes_deinit(struct python_codes *codes)
{
    interner_deinit(&codes->list);
    interner_deinit(&codes->texts);
    map_deinit(&codes->by_identity);
    map_deinit(&codes->frames);
    *codes = (struct python_codes){0};
}

// False at the end, or at a note that is cut short.
static bool get_note(struct bytes *notes, struct python_note *note, struct bytes *contents)
{
    const void *stored = get_bytes(notes, sizeof *note);
    if (!stored)
        return false;
    memcpy(note, stored, sizeof *note);
    u64 size = note->kind < PYTHON_CODE ? (u32)note->value : 0;
    *contents = bytes_range(*notes, 0, size);
    get_bytes(notes, ALIGN_UP(size, 8));
    return !notes->overrun;
}

// ---- Descriptions

static u32 keep(struct python_codes *codes, struct interner *table, const void *data, size_t size)
{
    size_t known = table->entries.count;
    u32 id = intern_bytes(table, data, size);
    codes->size += id == known ? size + sizeof(struct interned) : 0;
    return id;
}

// As UTF-8.
static u32 keep_string(struct python_codes *codes, struct bytes characters, unsigned width)
{
    enum {
        REPLACEMENT = 0xfffd
    };
    autobuffer struct buffer text = {0};
    while (characters.left) {
        u32 c = width == 4   ? get_u32(&characters)
                : width == 2 ? get_u16(&characters)
                             : get_u8(&characters);
        u8 *to = (u8 *)buffer_reserve(&text, 4);
        int size = c ? u8_uctomb(to, c, 4) : -1;
        text.size += size > 0 ? size : u8_uctomb(to, REPLACEMENT, 4);
    }
    return keep(codes, &codes->texts, buffer_string(&text), text.size);
}

// The note has only the start of a long table. The rest is of use if that start is still there.
static u32 keep_lines(const struct python_naming *naming, const struct python_note *note,
                      struct bytes start)
{
    struct python_codes *codes = naming->codes;
    struct remote_memory *memory = naming->remote.memory;
    const struct python_layout *layout = &naming->remote.target->layout;
    u64 size = start.left == PYTHON_LINES_MAX
                   ? remote_u64(memory, note->address - layout->bytes_data + layout->bytes_size)
                   : 0;
    autofree u8 *whole = size > start.left && size <= LINE_TABLE_MAX ? xmalloc(size) : NULL;
    if (whole && remote_read(memory, note->address, whole, size) &&
        memcmp(whole, start.at, start.left) == 0)
        return keep(codes, &codes->texts, whole, size);
    return keep(codes, &codes->texts, start.at, start.left);
}

static u64 key_of(const struct python_naming *naming, const struct python_note *note)
{
    return python_mix(note->identity, naming->remote.pid);
}

// Takes in the description that starts with that note, and moves past it.
static void learn(const struct python_naming *naming, const struct python_note *name,
                  struct bytes name_text, struct bytes *notes)
{
    struct python_codes *codes = naming->codes;
    struct python_note file, lines, last;
    struct bytes file_text, table, unused;
    if (!get_note(notes, &file, &file_text) || !get_note(notes, &lines, &table) ||
        !get_note(notes, &last, &unused) || last.kind != PYTHON_CODE ||
        map_get(&codes->by_identity, key_of(naming, name)) != NO_ID)
        return;
    if (codes->size > CODES_BYTES_MAX)
        python_codes_deinit(codes);
    else if (codes->by_identity.count >= IDENTITIES_MAX)
        map_clear(&codes->by_identity);
    struct python_code code = {
        keep_string(codes, name_text, name->width), keep_string(codes, file_text, file.width),
        keep_lines(naming, &lines, table), naming->remote.target->minor, last.value};
    map_set(&codes->by_identity, key_of(naming, name),
            keep(codes, &codes->list, &code, sizeof code));
}

// The description may have gone with a sample that was lost or filtered out.
static u32 find_code(const struct python_naming *naming, const struct python_note *frame)
{
    u32 index = map_get(&naming->codes->by_identity, key_of(naming, frame));
    if (index != NO_ID)
        return index;
    autobuffer struct buffer description = {0};
    python_describe_again(&naming->remote, frame, &description);
    struct bytes notes = bytes_of(description.data, description.size), text;
    struct python_note name;
    if (get_note(&notes, &name, &text))
        learn(naming, &name, text, &notes);
    return map_get(&naming->codes->by_identity, key_of(naming, frame));
}

// ---- Frames

// NO_ID for the frame that the interpreter puts around a call of `__init__`, as its own tracebacks
// leave that out.
static u32 number_frame(const struct python_naming *naming, u32 index, i32 position)
{
    struct python_codes *codes = naming->codes;
    frame_id frame = map_get(&codes->frames, pair_key(index, position));
    if (likely(frame != NO_ID))
        return frame;
    const struct python_code *code = (const void *)interned(&codes->list, index);
    const char *name = interned(&codes->texts, code->name),
               *file = interned(&codes->texts, code->file);
    if (streq(name, "__init__") && streq(file, "__init__"))
        return NO_ID;
    const struct interned *table = &codes->texts.entries.items[code->lines];
    u32 line =
        python_line(code->minor, bytes_of(table->data, table->size), code->first_line, position);
    frame =
        naming->number(naming->context, &(struct language_frame){LANGUAGE_PYTHON, name, file,
                                                                 MAX(code->first_line, 0), line});
    if (codes->frames.count >= CODE_FRAMES_MAX)
        map_clear(&codes->frames);
    map_set(&codes->frames, pair_key(index, position), frame);
    return frame;
}

enum python_end python_name_frames(const struct python_naming *naming, struct bytes notes,
                                   python_frame_vec *frames)
{
    size_t entered = frames->count;
    bool is_cut = false; // the descriptions that follow still serve later samples
    struct python_note note;
    for (struct bytes contents; get_note(&notes, &note, &contents);) {
        if (note.kind == PYTHON_NAME) {
            learn(naming, &note, contents, &notes);
        } else if (note.kind == PYTHON_FRAME && !is_cut) {
            u32 code = find_code(naming, &note);
            frame_id frame =
                (is_cut = code == NO_ID) ? NO_ID : number_frame(naming, code, note.value);
            if (frame != NO_ID)
                vec_push(frames, (struct python_frame){frame});
        } else if (note.kind == PYTHON_ENTRY) {
            while (entered < frames->count)
                frames->items[entered++].entry = note.address;
        } else if (note.kind == PYTHON_END) {
            return is_cut || (u32)note.value > PYTHON_TOO_DEEP ? PYTHON_UNREADABLE : note.value;
        }
    }
    return PYTHON_UNREADABLE;
}
