#include "analysis/syscalls/call.h"

#include <arpa/inet.h>
#include <linux/magic.h>

enum {
    PIDFS_MAGIC = 0x50494446 // newer than our headers
};

enum type_id call_type(const struct call *call, size_t index)
{
    const struct signature *signature = call->signature;
    enum type_id id = index == RESULT ? signature->result : signature->arguments[index].type;
    const struct type *type = &syscall_types[id];
    if (likely(type->form != FORM_CHOICE))
        return id;
    const struct alternative *each = type->alternatives;
    while (each->mask && (!call->has_arguments ||
                          (call->values[index - type->chosen_by] & each->mask) != each->value))
        each++;
    return each->type;
}

void put_call_name(struct buffer *out, const struct signature *signature, i64 number)
{
    if (signature->name)
        put_text(out, signature->name);
    else
        put_format(out, "syscall_%" PRId64, number);
}

// ---- Finding clips

u64 clips_key(struct bytes clips, enum clip_kind kind)
{
    for (struct clipping clip; get_clip(&clips, &clip);)
        if (clip.head.kind == kind)
            return clip.head.key;
    return 0;
}

// Several clips may start at one address: the first that is long enough counts, or the longest.
static struct bytes find_memory(struct bytes clips, u64 address, u64 size)
{
    struct bytes best = {.overrun = true};
    for (struct clipping clip; (best.overrun || best.left < size) && get_clip(&clips, &clip);)
        if (clip.head.kind == CLIP_MEMORY && clip.head.key == address &&
            clip.contents.left > best.left)
            best = clip.contents;
    best.left = MIN(best.left, size);
    return best;
}

struct bytes call_memory(const struct call *call, enum call_end end, u64 address, u64 size)
{
    struct bytes found = find_memory(call->clips[end], address, size);
    return found.overrun && end == ON_ENTRY ? find_memory(call->clips[ON_EXIT], address, size)
                                            : found;
}

bool call_descriptor(const struct call *call, enum call_end end, i32 fd, struct clipping *name)
{
    const u32 kinds = 1 << CLIP_PATH | 1 << CLIP_PSEUDO | 1 << CLIP_SOCKET | 1 << CLIP_NAMED;
    for (struct bytes clips = call->clips[end]; get_clip(&clips, name);)
        if (name->head.key == (u64)fd && name->head.kind <= CLIP_NAMED &&
            kinds >> name->head.kind & 1)
            return true;
    return false;
}

// ---- The names of descriptors

static void put_path(struct buffer *out, const struct clipping *name)
{
    const char *first = (const char *)name->contents.at;
    size_t left = name->contents.left;
    put_text(out, name->head.flags & CLIP_CUT ? "..." : left ? "" : "/");
    while (left--) { // past the NUL
        const char *before = memrchr(first, '\0', left);
        size_t start = before ? before + 1 - first : 0;
        put_char(out, '/');
        put_bytes(out, first + start, left - start);
        left = start;
    }
    if (name->head.flags & CLIP_DELETED)
        put_text(out, " (deleted)");
}

static void put_pseudo(struct buffer *out, struct bytes contents)
{
    u64 file_system = get_u64(&contents), inode = get_u64(&contents);
    const char *name = get_cstring(&contents);
    if (file_system == PIPEFS_MAGIC || file_system == NSFS_MAGIC)
        put_format(out, "%s:[%" PRIu64 "]", file_system == NSFS_MAGIC ? "ns" : "pipe", inode);
    else if (file_system == ANON_INODE_FS_MAGIC || file_system == PIDFS_MAGIC)
        put_format(out, "anon_inode:%s", file_system == PIDFS_MAGIC ? "[pidfd]" : name);
    else
        put_format(out, "/%s", name);
}

static void put_endpoint(struct buffer *out, int family, const u8 *address, u16 port)
{
    char text[INET6_ADDRSTRLEN];
    inet_ntop(family, address, text, sizeof text);
    put_format(out, family == AF_INET6 ? "[%s]:%u" : "%s:%u", text, port);
}

static void put_inet_socket(struct buffer *out, const struct socket_clip *socket)
{
    put_text(out, socket->type == SOCK_RAW          ? "RAW"
                  : socket->protocol == IPPROTO_TCP ? "TCP"
                  : socket->protocol == IPPROTO_UDP ? "UDP"
                                                    : "IP");
    put_text(out, socket->family == AF_INET6 ? "v6:[" : ":[");
    if (socket->port)
        put_endpoint(out, socket->family, socket->address, socket->port);
    else
        put_decimal(out, socket->inode, 0, ' ');
    if (socket->port && socket->peer_port) {
        put_text(out, "->");
        put_endpoint(out, socket->family, socket->peer_address, ntohs(socket->peer_port));
    }
}

static void put_unix_socket(struct buffer *out, const struct socket_clip *socket, struct bytes path)
{
    put_text(out, socket->type == SOCK_STREAM ? "UNIX-STREAM:[" : "UNIX:[");
    put_decimal(out, socket->inode, 0, ' ');
    if (socket->peer_inode)
        put_format(out, "->%" PRIu64, (u64)socket->peer_inode);
    if (!path.left)
        return;
    const char *text = (const char *)path.at;
    bool abstract = !*text;
    put_text(out, abstract ? ",@" : ",");
    put_bytes(out, text + abstract, abstract ? path.left - 1 : strnlen(text, path.left));
}

static void put_socket(struct buffer *out, struct bytes contents)
{
    const struct socket_clip *socket = get_bytes(&contents, sizeof *socket);
    if (!socket)
        return;
    if (socket->family == AF_INET || socket->family == AF_INET6)
        put_inet_socket(out, socket);
    else if (socket->family == AF_UNIX)
        put_unix_socket(out, socket, contents);
    else
        put_format(out, "%s:[%" PRIu64, socket->family == AF_NETLINK ? "NETLINK" : "socket",
                   (u64)socket->inode);
    put_char(out, ']');
}

void put_descriptor_name(struct buffer *out, const struct clipping *name)
{
    if (name->head.kind == CLIP_PATH)
        put_path(out, name);
    else if (name->head.kind == CLIP_PSEUDO)
        put_pseudo(out, name->contents);
    else if (name->head.kind == CLIP_SOCKET)
        put_socket(out, name->contents);
    else
        put_bytes(out, name->contents.at, name->contents.left);
}
