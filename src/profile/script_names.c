#include "profile/script_names.h"

#include "symbols/demangle.h"

enum {
    PAGE = 4096,
    SEARCHES_MAX = 16
};

void script_names_deinit(struct script_names *names)
{
    vec_free(&names->calls);
    interner_deinit(&names->texts);
    vec_free(&names->lines);
    vec_free(&names->by_image);
    buffer_free(&names->name);
}

static struct slice base_name(struct slice path)
{
    const char *slash = memrchr(path.at, '/', slice_size(path));
    return (struct slice){slash ? slash + 1 : path.at, path.end};
}

static enum code_kind kind_of_module(struct slice module)
{
    struct slice base = base_name(module);
    if (slice_is(module, "inlined"))
        return CODE_INLINED;
    if (slice_is(module, "[unknown]"))
        return CODE_UNKNOWN;
    if ((slice_starts(base, "perf-") && slice_ends(base, ".map")) ||
        slice_starts(base, "jitted-") || slice_starts(module, "[JIT]"))
        return CODE_JIT;
    bool is_kernel = slice_starts(module, "[") || slice_starts(base, "vmlinux") ||
                     slice_ends(base, ".ko") || slice_find(base, ".ko.");
    return is_kernel ? CODE_KERNEL : CODE_USER;
}

// Makes a call of the name that has been put together.
static struct folded_call finish_call(struct script_names *names, enum code_kind kind)
{
    struct folded_call call = {folded_intern_call(names->folded, &names->name, kind), kind};
    names->name.size = 0;
    return call;
}

static void add_call(struct script_names *names, enum code_kind kind)
{
    vec_push(&names->calls, finish_call(names, kind));
}

// ---- From the text alone

static void put_unknown(struct script_names *names, const struct script_frame *frame)
{
    bool has_module = slice_size(frame->module) && !slice_is(frame->module, "[unknown]");
    struct slice label = has_module ? base_name(frame->module) : slice_of("unknown");
    put_format(&names->name, "[%.*s", SLICE(label));
    if (names->folded->labels.addresses)
        put_format(&names->name, " <%.*s>", SLICE(frame->address));
    put_char(&names->name, ']');
}

static void put_compiled(struct buffer *out, struct slice name)
{
    name = without_java_prefix(without_parameters(name), CODE_JIT);
    for (const char *at = name.at; at < name.end; at++)
        if (*at != '"' && *at != '\'')
            put_char(out, (char)(*at == ';' ? ':' : *at));
}

// A runtime may list the calls that it inlined, as in "outer->inner".
static void add_compiled(struct script_names *names, struct slice symbol)
{
    for (bool inlined = false;; inlined = true) {
        const char *arrow = slice_find(symbol, "->");
        put_compiled(&names->name, (struct slice){symbol.at, arrow ?: symbol.end});
        put_text(&names->name, inlined ? "_[i]" : "");
        add_call(names, inlined ? CODE_INLINED : CODE_JIT);
        if (!arrow)
            break;
        symbol.at = arrow + 2;
    }
}

// ---- From the binaries

static bool is_at(struct image *image, u64 offset, const struct script_frame *frame)
{
    struct symbol function;
    if (!image_find_function(image, offset, &function) ||
        (frame->offset >= 0 && offset - function.start != (u64)frame->offset))
        return false;
    autofree char *name = demangle_symbol(&function);
    return slice_is(frame->symbol, function.name) ||
           (name && slice_is(without_parameters(frame->symbol), name));
}

// The text has offsets in the file, or addresses in a process whose mappings it does not give.
// Either way the right offset is whole pages away, at the place that the symbol names.
static bool find_offset(struct script_names *names, struct image *image,
                        const struct script_frame *frame, u64 *offset)
{
    vec_extend(&names->by_image, image->id + 1, 0);
    struct script_image *known = &names->by_image.items[image->id];
    u64 address = slice_hex(frame->address);
    if (is_at(image, *offset = address - known->bias, frame))
        return true;
    struct stat status;
    if (known->searches == SEARCHES_MAX || stat(image->key.path, &status) != 0)
        return false;
    for (*offset = address % PAGE; *offset < (u64)status.st_size; *offset += PAGE) {
        if (is_at(image, *offset, frame)) {
            known->bias = address - *offset;
            return true;
        }
    }
    known->searches++;
    return false;
}

static bool add_from_binary(struct script_names *names, const struct script_frame *frame)
{
    if (!names->images || !slice_starts(frame->module, "/"))
        return false;
    autofree char *path = xstrndup(frame->module.at, slice_size(frame->module));
    struct image *image = images_get(names->images, &(struct image_key){IMAGE_FILE, path});
    u64 offset;
    if (!find_offset(names, image, frame, &offset)) {
        note_warning(names->images->notes,
                     "%s is missing or differs from the text: some inlined calls are not shown",
                     path);
        return false;
    }
    autovec source_vec sources = {0};
    bool with_lines = names->folded->labels.lines;
    image_find_sources(image, offset, with_lines, &sources);
    for (size_t i = sources.count; i-- > 0;) {
        const struct source *source = &sources.items[i];
        bool is_real = i + 1 == sources.count;
        autofree char *name = is_real || !source->function ? NULL : demangle(source->function);
        if (is_real)
            put_format(&names->name, "%.*s", SLICE(without_parameters(frame->symbol)));
        else
            put_text(&names->name, name ?: source->function ?: "[unknown]");
        if (with_lines && source->file)
            put_format(&names->name, ":%s:%u", path_base(source->file), source->line);
        add_call(names, is_real ? CODE_USER : CODE_INLINED);
    }
    return sources.count;
}

// ---- Lines

static void add_calls(struct script_names *names, const struct script_frame *frame,
                      enum code_kind kind)
{
    if (!slice_size(frame->symbol) || slice_is(frame->symbol, "[unknown]")) {
        put_unknown(names, frame);
        add_call(names, kind);
    } else if (kind == CODE_JIT) {
        add_compiled(names, frame->symbol);
    } else if (kind != CODE_USER || !add_from_binary(names, frame)) {
        struct slice name = without_java_prefix(without_parameters(frame->symbol), kind);
        put_bytes(&names->name, name.at, slice_size(name));
        add_call(names, kind);
    }
}

static struct named_line name_new_line(struct script_names *names, struct slice line)
{
    struct named_line named = {.first = names->calls.count};
    struct script_frame frame;
    if (parse_script_frame(line, &frame)) {
        enum code_kind kind = kind_of_module(frame.module);
        add_calls(names, &frame, kind);
        named.count = names->calls.count - named.first;
        named.is_inlined = kind == CODE_INLINED;
    }
    return named;
}

static bool is_line(const struct script_names *names, u32 id, struct slice line)
{
    const struct interned *text = &names->texts.entries.items[id];
    return text->size == slice_size(line) && memcmp(text->data, line.at, text->size) == 0;
}

struct named_line script_name_line(struct script_names *names, struct slice line)
{
    u32 id = names->lines.count ? names->lines.items[names->last_line].follower : NO_ID;
    if (id == NO_ID || !is_line(names, id, line)) {
        id = intern_bytes(&names->texts, line.at, slice_size(line));
        if (id == names->lines.count)
            vec_push(&names->lines, (struct known_line){name_new_line(names, line), NO_ID});
        names->lines.items[names->last_line].follower = id;
    }
    names->last_line = id;
    return names->lines.items[id].named;
}

struct folded_call script_add_source(struct script_names *names, struct folded_call call,
                                     struct slice source)
{
    source = slice_trim(source);
    source.end = slice_find(source, " (") ?: source.end; // "(inlined)", "(discriminator 1)"
    struct slice name = without_mark(slice_of(interned(&names->folded->names, call.name)));
    bool is_there = slice_size(name) >= slice_size(source) &&
                    memcmp(name.end - slice_size(source), source.at, slice_size(source)) == 0;
    if (is_there || slice_ends(source, "]") || slice_starts(source, "??") ||
        slice_starts(source, ":"))
        return call;
    put_format(&names->name, "%.*s:%.*s", SLICE(name), SLICE(source));
    return finish_call(names, call.kind);
}
