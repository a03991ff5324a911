#include "views/escape.h"

#include "base/bytes.h"

static bool is_plain(u8 c)
{
    return c >= ' ' && c < 0x7f;
}

// How much of the text is plain ASCII, which is nearly always all of it. Tests a word at a time.
static inline size_t plain_length(const char *text, size_t size)
{
    const u64 each = 0x0101010101010101;
    size_t at = 0;
    for (; at + sizeof(u64) <= size; at += sizeof(u64)) {
        u64 word = load_u64(text + at);
        if (((word - ' ' * each) | (word + each) | word) & 0x80 * each)
            break;
    }
    while (at < size && is_plain(text[at]))
        at++;
    return at;
}

// The length of the printable UTF-8 character at `text`, or 0 if there is none.
static size_t character_length(const char *text, size_t size)
{
    static const u32 least[] = {0, 0, 0xa0, 0x800, 0x10000}; // 0x80 to 0x9f are controls
    u8 lead = *text;
    if (lead < 0x80)
        return is_plain(lead);
    size_t length = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 0;
    if (length == 0 || length > size)
        return 0;
    u32 code = lead & 0x7f >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff, barred = code == 0xfffe || code == 0xffff;
    return code < least[length] || code > 0x10ffff || surrogate || barred ? 0 : length;
}

// Puts the character at `text`, or its first byte in hexadecimal after `escape`. Returns bytes
// used.
static size_t put_character(struct buffer *out, const char *text, size_t size, const char *escape)
{
    size_t length = character_length(text, size);
    if (length) {
        put_bytes(out, text, length);
        return length;
    }
    put_text(out, escape);
    put_hex(out, (u8)*text, 2, '0');
    return 1;
}

void put_printable_bytes(struct buffer *out, const char *text, size_t size)
{
    size_t at = plain_length(text, size);
    put_bytes(out, text, at);
    while (at < size)
        at += put_character(out, text + at, size - at, "\\x");
}

void make_printable(struct buffer *out, size_t start)
{
    if (start < out->size)
        start += plain_length(out->data + start, out->size - start);
    if (start == out->size)
        return;
    size_t size = out->size - start;
    autofree char *rest = xmemdup(out->data + start, size);
    out->size = start;
    put_printable_bytes(out, rest, size);
}

void put_printable(struct buffer *out, const char *text)
{
    put_printable_bytes(out, text, strlen(text));
}

size_t printable_width(const char *text)
{
    size_t size = strlen(text), width = plain_length(text, size);
    for (size_t at = width; at < size;) {
        size_t length = character_length(text + at, size - at);
        width += length ? 1 : strlen("\\xNN");
        at += MAX(length, 1);
    }
    return width;
}

void put_padded(struct buffer *out, const char *text, int width)
{
    ptrdiff_t used = (ptrdiff_t)printable_width(text);
    put_repeated(out, ' ', width - used);
    put_printable(out, text);
    put_repeated(out, ' ', -width - used);
}

void put_c_escaped(struct buffer *out, const char *text, size_t size)
{
    static const char letters[256] = {
        ['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't', ['\0'] = '0',
    };
    for (size_t at = 0; at < size;) {
        u8 c = text[at];
        bool runs_into_digit = !c && at + 1 < size && text[at + 1] >= '0' && text[at + 1] <= '7';
        if (letters[c] && !runs_into_digit) {
            put_char(out, '\\');
            put_char(out, letters[(u8)text[at++]]);
        } else if (is_plain(c)) {
            put_char(out, text[at++]);
        } else {
            at += put_character(out, text + at, size - at, "\\x");
        }
    }
}

void put_markup(struct buffer *out, const char *text)
{
    static const char *const entities[256] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&quot;", ['\''] = "&#39;",
    };
    for (size_t at = 0, size = strlen(text); at < size;) {
        if (entities[(u8)text[at]])
            put_text(out, entities[(u8)text[at++]]);
        else
            at += put_character(out, text + at, size - at, "\\x");
    }
}

void put_attribute(struct buffer *out, const char *name, const char *value)
{
    put_format(out, " %s=\"", name);
    put_markup(out, value);
    put_char(out, '"');
}

void put_json_string(struct buffer *out, const char *text)
{
    put_json_bytes(out, text, strlen(text));
}

void put_json_bytes(struct buffer *out, const char *text, size_t size)
{
    static const char *const escapes[256] = {
        ['"'] = "\\\"",
        ['\\'] = "\\\\",
        ['\n'] = "\\n",
        ['\t'] = "\\t",
    };
    put_char(out, '"');
    for (size_t at = 0; at < size;) {
        u8 c = text[at];
        bool opens_tag = c == '<' && at + 1 < size && (text[at + 1] == '/' || text[at + 1] == '!');
        if (escapes[c] || opens_tag) {
            put_text(out, opens_tag ? "\\u003c" : escapes[c]);
            at++;
        } else {
            at += put_character(out, text + at, size - at, c < 0x80 ? "\\u00" : "\\\\x");
        }
    }
    put_char(out, '"');
}

void put_base64(struct buffer *out, const struct buffer *in)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < in->size; at += 3) {
        size_t count = MIN(in->size - at, 3);
        u32 bits = 0;
        for (size_t i = 0; i < count; i++)
            bits |= (u32)(u8)in->data[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            put_char(out, i <= count ? digits[bits >> (18 - 6 * i) & 63] : '=');
    }
}
