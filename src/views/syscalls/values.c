#include "views/syscalls/values.h"

#include "views/syscalls/numbers.h"

#include <arpa/inet.h>
#include <linux/netlink.h>

// One argument being decoded.
struct value_decoder {
    struct value_writer *pen;
    const struct call *call;
    enum call_end end; // when its memory and descriptors were copied
    unsigned word;     // bytes
};

static struct bytes memory(const struct value_decoder *decoder, u64 address, u64 size)
{
    return call_memory(decoder->call, decoder->end, address, size);
}

static u64 get_sized(struct bytes *bytes, unsigned size)
{
    return size == 8 ? get_u64(bytes) : size == 4 ? get_u32(bytes) : get_u16(bytes);
}

static void write_scalar(const struct value_decoder *decoder, const char *name,
                         const struct type *type, u64 value)
{
    if (type->form != FORM_DESCRIPTOR) {
        write_number(decoder->pen, name, type, decoder->call->abi, value);
        return;
    }
    struct clipping what;
    const char *word = decoder->pen->json ? NULL : constant_name(type->names, (u64)(i32)value);
    if (word)
        pen_word(decoder->pen, name, word);
    else
        pen_descriptor(decoder->pen, name, (i32)value,
                       call_descriptor(decoder->call, decoder->end, (i32)value, &what) ? &what
                                                                                       : NULL);
}

// The functions that follow a pointer write nothing and return false if its memory was not copied.

// ---- Text and bytes

static struct bytes find_string(const struct value_decoder *decoder, u64 address, bool *cut)
{
    struct bytes text = memory(decoder, address, CLIP_MAX);
    const u8 *end = text.left ? memchr(text.at, '\0', text.left) : NULL;
    text.left = end ? (size_t)(end - text.at) : text.left;
    *cut = !end;
    return text;
}

static bool write_string(const struct value_decoder *decoder, const char *name, u64 address)
{
    bool cut;
    struct bytes text = find_string(decoder, address, &cut);
    if (!text.overrun)
        pen_string(decoder->pen, name, text, cut);
    return !text.overrun;
}

static bool write_buffer(const struct value_decoder *decoder, const char *name, u64 address,
                         u64 size)
{
    struct bytes start =
        size ? memory(decoder, address, size) : (struct bytes){.overrun = !address};
    if (!start.overrun)
        pen_string(decoder->pen, name, start, start.left < size);
    return !start.overrun;
}

// The pointers of a list, as far as they were copied.
struct string_list {
    u64 addresses[STRINGS_MAX];
    size_t count;
    bool ends, lacks_some;
};

static void read_list(const struct value_decoder *decoder, u64 address, struct string_list *list)
{
    for (list->count = list->lacks_some = 0;; address += decoder->word) {
        struct bytes place = memory(decoder, address, decoder->word);
        u64 string = get_sized(&place, decoder->word);
        list->ends = !string && !place.overrun;
        list->lacks_some |= place.overrun || (string && memory(decoder, string, 1).overrun);
        if (!string || list->count == STRINGS_MAX)
            return;
        list->addresses[list->count++] = string;
    }
}

// What was not resident when a program was executed is found on that program's stack, unless an
// interpreter has been put in front of it.
static void prefer_new_argv(struct value_decoder *decoder, struct string_list *list)
{
    u64 argv = clips_key(decoder->call->clips[ON_EXIT], CLIP_ARGV);
    struct value_decoder after = *decoder;
    struct string_list fresh;
    after.end = ON_EXIT;
    after.word = argv > UINT32_MAX ? 8 : 4;
    read_list(&after, argv, &fresh);
    if (fresh.count && (!list->ends || fresh.count == list->count)) {
        *decoder = after;
        *list = fresh;
    }
}

static bool write_strings(struct value_decoder decoder, const char *name, u64 address)
{
    struct string_list list;
    read_list(&decoder, address, &list);
    if (list.lacks_some && address)
        prefer_new_argv(&decoder, &list);
    if (!list.count && !list.ends)
        return false;
    pen_open(decoder.pen, name, '[');
    for (size_t i = 0; i < list.count; i++)
        if (!write_string(&decoder, NULL, list.addresses[i]))
            pen_pointer(decoder.pen, NULL, list.addresses[i]);
    if (!list.ends)
        pen_more(decoder.pen, true);
    pen_close(decoder.pen, ']');
    return true;
}

// ---- Structs

// NOLINTNEXTLINE(misc-no-recursion): as deep as the table of types nests
static void write_fields(const struct value_decoder *decoder, const char *name,
                         const struct type *type, struct bytes contents)
{
    enum abi abi = decoder->call->abi;
    bool is_tuple = type->form == FORM_TUPLE;
    bool has_brackets = !is_tuple || type->fields[0].type != TYPE_SIGNAL_BITS;
    if (has_brackets)
        pen_open(decoder->pen, name, is_tuple ? '[' : '{');
    for (const struct field *field = type->fields; field->type; field++) {
        const struct type *inner = &syscall_types[field->type];
        const char *label = !has_brackets ? name : is_tuple ? NULL : field->name;
        struct bytes part = bytes_range(contents, field->offset[abi], inner->size[abi]);
        if (inner->fields)
            write_fields(decoder, label, inner, part);
        else
            write_scalar(decoder, label, inner, get_sized(&part, inner->size[abi]));
    }
    if (type->partial)
        pen_more(decoder->pen, false);
    if (has_brackets)
        pen_close(decoder->pen, is_tuple ? ']' : '}');
}

static bool write_struct(const struct value_decoder *decoder, const char *name,
                         const struct type *type, u64 address)
{
    size_t size = type->size[decoder->call->abi];
    struct bytes contents = memory(decoder, address, size);
    if (!size || contents.left < size)
        return false;
    write_fields(decoder, name, type, contents);
    return true;
}

static bool write_array(const struct value_decoder *decoder, const char *name,
                        const struct type *type, u64 address, u32 count)
{
    size_t size = type->size[decoder->call->abi];
    struct bytes contents = memory(decoder, address, count * size);
    if (contents.overrun && (count || !address))
        return false;
    pen_open(decoder->pen, name, '[');
    for (; contents.left >= size; count--)
        write_fields(decoder, NULL, type, get_slice(&contents, size));
    if (count)
        pen_more(decoder->pen, true);
    pen_close(decoder->pen, ']');
    return true;
}

// ---- Sockets and vectors

static void write_inet_address(struct value_writer *pen, int family, struct bytes rest)
{
    char text[INET6_ADDRSTRLEN];
    const void *port = get_bytes(&rest, sizeof(u16));
    get_bytes(&rest, family == AF_INET6 ? sizeof(u32) : 0); // the flow label
    const void *address = get_bytes(&rest, family == AF_INET6 ? 16 : 4);
    if (rest.overrun)
        return;
    pen_unsigned(pen, "port", ntohs(load_u16(port)));
    pen_word(pen, "addr", inet_ntop(family, address, text, sizeof text));
}

static void write_unix_address(struct value_writer *pen, struct bytes rest)
{
    if (!rest.left)
        return;
    bool abstract = !*rest.at;
    if (abstract)
        get_u8(&rest);
    else
        rest.left = strnlen((const char *)rest.at, rest.left);
    pen_string(pen, abstract ? "abstract" : "path", rest, false);
}

static bool write_address(const struct value_decoder *decoder, const char *name, u64 address,
                          u32 size)
{
    struct value_writer *pen = decoder->pen;
    struct bytes rest = memory(decoder, address, size);
    u16 family = get_u16(&rest);
    if (rest.overrun)
        return false;
    pen_open(pen, name, '{');
    write_scalar(decoder, "family", &syscall_types[TYPE_FAMILY], family);
    if (family == AF_INET || family == AF_INET6) {
        write_inet_address(pen, family, rest);
    } else if (family == AF_UNIX) {
        write_unix_address(pen, rest);
    } else if (family == AF_NETLINK && rest.left >= sizeof(struct sockaddr_nl) - sizeof family) {
        get_u16(&rest);
        pen_unsigned(pen, "pid", get_u32(&rest));
        write_scalar(decoder, "groups", &syscall_types[TYPE_HEX32], get_u32(&rest));
    } else {
        pen_string(pen, "data", rest, false);
    }
    pen_close(pen, '}');
    return true;
}

// Of buffers that the kernel fills, only as much counts as the result says.
static bool write_vector(const struct value_decoder *decoder, const char *name, u64 address,
                         u64 count)
{
    struct value_writer *pen = decoder->pen;
    size_t size = (size_t)2 * decoder->word;
    struct bytes list = memory(decoder, address, MIN(count, ELEMENTS_MAX) * size);
    u64 filled = decoder->end == ON_EXIT ? decoder->call->values[RESULT] : UINT64_MAX;
    if (list.overrun)
        return false;
    pen_open(pen, name, '[');
    for (; list.left >= size; count--) {
        u64 base = get_sized(&list, decoder->word), length = get_sized(&list, decoder->word);
        pen_open(pen, NULL, '{');
        if (!write_buffer(decoder, "iov_base", base, MIN(length, filled)))
            pen_pointer(pen, "iov_base", base);
        pen_unsigned(pen, "iov_len", length);
        pen_close(pen, '}');
        filled -= MIN(length, filled);
    }
    if (count)
        pen_more(pen, true);
    pen_close(pen, ']');
    return true;
}

static bool write_message(const struct value_decoder *decoder, const char *name, u64 address)
{
    enum {
        NAME,
        NAME_SIZE,
        VECTOR,
        COUNT,
        CONTROL,
        CONTROL_SIZE,
        FLAGS,
        WORDS
    };
    struct value_writer *pen = decoder->pen;
    struct bytes contents = memory(decoder, address, (u64)WORDS * decoder->word);
    u64 words[WORDS];
    for (size_t i = 0; i < WORDS; i++)
        words[i] = get_sized(&contents, decoder->word);
    if (contents.overrun)
        return false;
    pen_open(pen, name, '{');
    if (!write_address(decoder, "msg_name", words[NAME], words[NAME_SIZE]))
        pen_pointer(pen, "msg_name", words[NAME]);
    if (!write_vector(decoder, "msg_iov", words[VECTOR], words[COUNT]))
        pen_pointer(pen, "msg_iov", words[VECTOR]);
    pen_unsigned(pen, "msg_controllen", words[CONTROL_SIZE]);
    if (decoder->end == ON_EXIT)
        write_scalar(decoder, "msg_flags", &syscall_types[TYPE_MSG_FLAGS], words[FLAGS]);
    pen_close(pen, '}');
    return true;
}

// ---- Arguments

// The path of getcwd() counts its NUL, and that of readlink() has none.
static bool write_text(const struct value_decoder *decoder, const char *name, u64 address, u64 size)
{
    struct bytes text = memory(decoder, address, size);
    bool has_nul = text.left == size && size && !text.at[size - 1];
    return write_buffer(decoder, name, address, size - has_nul);
}

static bool follow(const struct value_decoder *decoder, size_t index, const struct type *type)
{
    const struct call *call = decoder->call;
    const struct argument *argument = &call->signature->arguments[index];
    const char *name = argument->name;
    u64 address = call->values[index], next = call->values[index + 1];
    bool is_filled = argument->direction == DIRECTION_OUT;
    if (index + 1 < ARGUMENTS_MAX && syscall_types[argument[1].type].size[call->abi] == 4 &&
        !type_is_followed(&syscall_types[argument[1].type]))
        next = (u32)next;
    u64 count = is_filled ? MIN(call->values[RESULT], next) : next;
    switch (type->form) {
    case FORM_STRING:
        return write_string(decoder, name, address);
    case FORM_STRINGS:
        return write_strings(*decoder, name, address);
    case FORM_BUFFER:
        return write_buffer(decoder, name, address, count);
    case FORM_TEXT:
        return write_text(decoder, name, address, count);
    case FORM_SOCKET_ADDRESS:
        return write_address(decoder, name, address, is_filled ? UINT32_MAX : next);
    case FORM_VECTOR:
        return write_vector(decoder, name, address, next);
    case FORM_MESSAGE:
        return write_message(decoder, name, address);
    case FORM_ARRAY:
        return write_array(decoder, name, type, address, count);
    default:
        return write_struct(decoder, name, type, address);
    }
}

static bool was_filled(const struct call *call, enum direction direction)
{
    return direction != DIRECTION_IN && call->has_returned &&
           call_result(call) >= (direction == DIRECTION_FOUND);
}

// Whether the exit brought memory for an argument that the entry did not.
static bool came_late(const struct call *call, u64 address, const struct type *type)
{
    struct call early = *call;
    early.clips[ON_EXIT] = (struct bytes){0};
    if (type->form == FORM_STRINGS)
        return clips_key(call->clips[ON_EXIT], CLIP_ARGV);
    return call_memory(&early, ON_ENTRY, address, 1).overrun &&
           !call_memory(call, ON_EXIT, address, 1).overrun;
}

void write_arguments(struct value_writer *pen, const struct call *call, bool news_only)
{
    struct value_decoder decoder = {pen, call, ON_ENTRY, abi_word_size(call->abi)};
    const struct argument *arguments = call->signature->arguments;
    pen->needs_comma = pen->cut = false;
    for (size_t i = 0; call->has_arguments && i < ARGUMENTS_MAX && arguments[i].name; i++) {
        const struct type *type = &syscall_types[call_type(call, i)];
        enum direction direction = arguments[i].direction;
        u64 value = call->values[i];
        decoder.end = was_filled(call, direction) ? ON_EXIT : ON_ENTRY;
        if (!type_is_followed(type)) {
            if (type->form != FORM_ABSENT && !news_only)
                write_scalar(&decoder, arguments[i].name, type, value);
            continue;
        }
        if (news_only && (decoder.end == ON_EXIT ? call_memory(call, ON_EXIT, value, 1).overrun
                                                 : !came_late(call, value, type)))
            continue;
        bool has_contents =
            decoder.end == ON_EXIT || direction == DIRECTION_IN || direction == DIRECTION_BOTH;
        if (!has_contents || !follow(&decoder, i, type))
            pen_pointer(pen, arguments[i].name, value);
    }
}

void write_result(struct value_writer *pen, const struct call *call)
{
    pen->needs_comma = false;
    write_scalar(&(struct value_decoder){pen, call, ON_EXIT}, NULL,
                 &syscall_types[call_type(call, RESULT)], call->values[RESULT]);
}
