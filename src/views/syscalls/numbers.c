#include "views/syscalls/numbers.h"

#include <sys/wait.h>

static const char *name_of(const struct constant *names, enum abi abi, u64 value)
{
    for (; names && names->name; names++)
        if (names->value == value && (!names->abis || names->abis & 1 << abi))
            return names->name;
    return NULL;
}

static void put_hexadecimal(struct buffer *out, u64 value)
{
    put_text(out, value ? "0x" : "");
    put_hex(out, value, 0, ' ');
}

// Bits that have no name follow as a number, and so does a mode even if it is 0.
static void put_flags(struct buffer *out, const struct type *type, enum abi abi, u64 value)
{
    size_t start = out->size;
    u64 taken = 0;
    for (const struct constant *flag = type->names; flag && flag->name; flag++) {
        u64 mask = flag->mask ?: flag->value;
        if (!mask || mask & taken || (value & mask) != flag->value ||
            (flag->abis && !(flag->abis & 1 << abi)))
            continue;
        put_text(out, out->size > start ? "|" : "");
        put_text(out, flag->name);
        taken |= mask;
    }
    value &= ~taken;
    if (!value && out->size > start && type->form != FORM_OCTAL)
        return;
    put_text(out, out->size > start ? "|" : "");
    if (type->form == FORM_OCTAL)
        put_format(out, "%#03" PRIo64, value);
    else
        put_hexadecimal(out, value);
}

static void put_signal(struct buffer *out, u64 number, size_t skipped)
{
    const char *name = constant_name(syscall_types[TYPE_SIGNAL].names, number);
    if (name && starts_with(name, "SIG"))
        put_text(out, name + skipped);
    else
        put_decimal(out, number, 0, ' ');
}

// "[INT TERM]", or for most of them, those left out: "~[KILL STOP]".
static void put_signal_set(struct buffer *out, u64 bits)
{
    bool inverted = __builtin_popcountll(bits) > 48;
    put_text(out, inverted ? "~[" : "[");
    for (bits = inverted ? ~bits : bits; bits;) {
        put_signal(out, __builtin_ctzll(bits) + 1, strlen("SIG"));
        put_text(out, (bits &= bits - 1) ? " " : "");
    }
    put_char(out, ']');
}

static void put_wait_status(struct buffer *out, int status)
{
    if (WIFEXITED(status)) {
        put_format(out, "exited with %d", WEXITSTATUS(status));
    } else if (WIFCONTINUED(status)) {
        put_text(out, "continued");
    } else {
        put_text(out, WIFSTOPPED(status) ? "stopped by " : "killed by ");
        put_signal(out, WIFSTOPPED(status) ? WSTOPSIG(status) : WTERMSIG(status), 0);
        put_text(out, WCOREDUMP(status) ? " (core dumped)" : "");
    }
}

static void put_word(struct buffer *out, const struct type *type, enum abi abi, u64 value)
{
    if (type->form == FORM_HEX)
        put_hexadecimal(out, value);
    else if (type->form == FORM_SIGNAL_SET)
        put_signal_set(out, value);
    else if (type->form == FORM_WAIT_STATUS)
        put_wait_status(out, (int)value);
    else
        put_flags(out, type, abi, value);
}

void write_number(struct value_writer *pen, const char *name, const struct type *type, enum abi abi,
                  u64 value)
{
    unsigned stray = 64 - 8 * type->size[abi];
    value =
        type->form == FORM_SIGNED ? (u64)((i64)(value << stray) >> stray) : value << stray >> stray;
    bool is_plain = type->form <= FORM_HEX;
    const char *word = is_plain ? name_of(type->names, abi, value) : NULL;
    if (type == &syscall_types[TYPE_POINTER]) {
        pen_pointer(pen, name, value);
    } else if (word) {
        pen_word(pen, name, word);
    } else if (type->form == FORM_SIGNED) {
        pen_signed(pen, name, (i64)value);
    } else if (type->form == FORM_UNSIGNED) {
        pen_unsigned(pen, name, value);
    } else {
        put_word(pen_begin_word(pen, name), type, abi, value);
        pen_end_word(pen, name);
    }
}
