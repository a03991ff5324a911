// The kernel's extensions to %p: functions, network addresses, UUIDs and buffers.
#include "events/tracing/print.h"

#include <arpa/inet.h>
#include <ctype.h>

// The first letter, and those that may follow it.
static const char *const extensions[] = {
    "S", "s", "F", "f", "MRF", "mR", "I46Spfschnbl", "i46Spfschnbl", "UbBlL", "hCDN",
};

size_t pointer_extension_length(const char *text)
{
    for (size_t i = 0; i < ARRAY_SIZE(extensions); i++)
        if (*text == *extensions[i])
            return 1 + strspn(text + 1, extensions[i] + 1);
    return 0;
}

void put_hex_bytes(struct buffer *out, struct bytes bytes, const char *separator)
{
    for (size_t i = 0; i < bytes.left; i++) {
        put_text(out, i ? separator : "");
        put_hex(out, bytes.at[i], 2, '0');
    }
}

static bool has(const char *extension, char letter)
{
    return strchr(extension + 1, letter);
}

static void put_function(struct buffer *out, const char *extension, u64 address,
                         const struct kernel_namer *namer)
{
    u64 start = 0;
    const char *name = namer ? namer->find(namer->context, address, &start) : NULL;
    put_text(out, name ?: "");
    if (!name || isupper((u8)*extension)) {
        put_text(out, name ? "+0x" : "0x");
        put_hex(out, name ? address - start : address, 0, ' ');
    }
}

static void put_mac(struct buffer *out, const char *extension, const u8 *address)
{
    const char *separator = *extension == 'm' ? "" : has(extension, 'F') ? "-" : ":";
    for (int i = 0; i < 6; i++) {
        put_text(out, i ? separator : "");
        put_hex(out, address[has(extension, 'R') ? 5 - i : i], 2, '0');
    }
}

static void put_ipv4(struct buffer *out, const char *extension, const u8 *address, bool swap)
{
    bool from_little_endian = swap != (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    bool reversed = has(extension, 'l') || (has(extension, 'h') && from_little_endian);
    for (int i = 0; i < 4; i++) {
        put_text(out, i ? "." : "");
        put_decimal(out, address[reversed ? 3 - i : i], *extension == 'i' ? 3 : 0, '0');
    }
}

static void put_ipv6(struct buffer *out, const char *extension, const u8 *address)
{
    char text[INET6_ADDRSTRLEN];
    if (*extension == 'I' && has(extension, 'c')) {
        // The kernel never writes the obsolete form ::1.2.3.4, as inet_ntop() would.
        static const u8 zeros[12];
        if (memcmp(address, zeros, sizeof zeros) == 0 && (address[12] || address[13]))
            put_format(out, "::%x:%x", ntohs(load_u16(address + 12)),
                       ntohs(load_u16(address + 14)));
        else
            put_text(out, inet_ntop(AF_INET6, address, text, sizeof text));
        return;
    }
    for (int i = 0; i < 16; i += 2) {
        put_text(out, i && *extension == 'I' ? ":" : "");
        put_hex_bytes(out, bytes_of(address + i, 2), "");
    }
}

static void put_socket_address(struct buffer *out, const char *extension, struct bytes socket)
{
    const u8 *start = socket.at;
    size_t size = socket.left;
    u16 family = get_u16(&socket);
    bool with_port = has(extension, 'p');
    if (family == AF_INET && size >= sizeof(struct sockaddr_in)) {
        put_ipv4(out, extension, start + offsetof(struct sockaddr_in, sin_addr), socket.swap);
    } else if (family == AF_INET6 && size >= sizeof(struct sockaddr_in6)) {
        put_text(out, with_port ? "[" : "");
        put_ipv6(out, extension, start + offsetof(struct sockaddr_in6, sin6_addr));
        put_text(out, with_port ? "]" : "");
    } else {
        return;
    }
    if (with_port)
        put_format(out, ":%u", ntohs(load_u16(start + offsetof(struct sockaddr_in, sin_port))));
}

static void put_uuid(struct buffer *out, const char *extension, const u8 *uuid)
{
    static const u8 little_endian_order[8] = {3, 2, 1, 0, 5, 4, 7, 6};
    bool little_endian = tolower((u8)extension[1]) == 'l', upper = isupper((u8)extension[1]);
    for (int i = 0; i < 16; i++) {
        put_text(out, i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "");
        put_format(out, upper ? "%02X" : "%02x",
                   uuid[little_endian && i < 8 ? little_endian_order[i] : i]);
    }
}

// The extensions that show what the pointer points at.
static void put_pointee(struct buffer *out, const struct conversion *conversion, struct bytes bytes)
{
    const char *extension = conversion->extension;
    char kind = (char)tolower((u8)*extension);
    if (kind == 'h') {
        const char *separator = has(extension, 'C') ? ":" : has(extension, 'D') ? "-" : " ";
        bytes.left = MIN(bytes.left, (size_t)conversion->width);
        put_hex_bytes(out, bytes, has(extension, 'N') ? "" : separator);
    } else if (kind == 'm' && bytes.left >= 6) {
        put_mac(out, extension, bytes.at);
    } else if (kind == 'u' && bytes.left >= 16) {
        put_uuid(out, extension, bytes.at);
    } else if (kind == 'i' && extension[1] == '4' && bytes.left >= 4) {
        put_ipv4(out, extension, bytes.at, bytes.swap);
    } else if (kind == 'i' && extension[1] == '6' && bytes.left >= 16) {
        put_ipv6(out, extension, bytes.at);
    } else if (kind == 'i' && extension[1] == 'S') {
        put_socket_address(out, extension, bytes);
    } else {
        put_char(out, '?');
    }
}

void put_pointer(struct buffer *out, const struct conversion *conversion, const struct bytes *raw,
                 const struct kernel_namer *namer)
{
    const char *extension = conversion->extension;
    u64 value = expression_value(conversion->argument, raw);
    if (!*extension && !value)
        put_text(out, "(nil)");
    else if (!*extension || strchr("SsFf", *extension))
        put_function(out, extension, value, *extension ? namer : NULL);
    else
        put_pointee(out, conversion, expression_bytes(conversion->argument, raw));
}
