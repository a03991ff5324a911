// For the BPF program: what a descriptor names, read from the kernel's own table at the moment of
// the call. So it is right however the descriptor was come by.
#pragma once

#include "capture/syscalls/bpf_draft.h"

#include <linux/magic.h>

enum {
    STEPS_MAX = 48, // components of a path, and the mounts between them
    COMPONENT_MAX = 256,
    FAMILY_UNIX = 1,
    FAMILY_INET = 2,
    FAMILY_INET6 = 10,
};

// A read of kernel memory costs the same whatever its size, so each struct is read once, as far as
// its last pointer that we need.
#define END_OF(type, field) (bpf_core_field_offset(((struct type *)0)->field) + sizeof(void *))
#define DENTRY(draft) ((struct dentry *)(draft)->dentry_copy)
#define MOUNT(draft) ((struct mount *)(draft)->mount_copy)

static __always_inline __u64 largest(__u64 a, __u64 b, __u64 c)
{
    return a > b && a > c ? a : b > c ? b : c;
}

static __always_inline void enter_mount(struct draft *draft, struct mount *mount)
{
    __u64 size = largest(END_OF(mount, mnt_parent), END_OF(mount, mnt_mountpoint),
                         END_OF(mount, mnt.mnt_root));
    draft->mount = mount;
    bpf_probe_read_kernel(draft->mount_copy, at_most(size, sizeof draft->mount_copy), mount);
}

static __always_inline bool is_at_mount_root(struct draft *draft)
{
    return draft->dentry == MOUNT(draft)->mnt.mnt_root;
}

static __always_inline void enter_dentry(struct draft *draft, struct dentry *dentry)
{
    __u64 size = largest(END_OF(dentry, d_hash.pprev), END_OF(dentry, d_parent),
                         END_OF(dentry, d_name.name));
    draft->dentry = dentry;
    if (!is_at_mount_root(draft))
        bpf_probe_read_kernel(draft->dentry_copy, at_most(size, sizeof draft->dentry_copy), dentry);
}

// Takes one step towards the root. Returns 1 there, and -1 if it cannot go on.
__noinline int climb(struct draft *draft)
{
    if (!draft)
        return -1;
    if (is_at_mount_root(draft)) {
        struct dentry *mountpoint = MOUNT(draft)->mnt_mountpoint;
        if (MOUNT(draft)->mnt_parent == draft->mount)
            return 1;
        enter_mount(draft, MOUNT(draft)->mnt_parent);
        enter_dentry(draft, mountpoint);
        return 0;
    }
    __u64 at = (__u64)draft->used + sizeof(struct clip) + draft->path_size;
    OPAQUE(at);
    struct dentry *parent = DENTRY(draft)->d_parent;
    if (parent == draft->dentry || draft->path_size > CLIP_MAX || at > DRAFT_FULL + CLIP_MAX)
        return -1;
    long size =
        bpf_probe_read_kernel_str(draft->bytes + at, COMPONENT_MAX, DENTRY(draft)->d_name.name);
    draft->path_size += size > 0 ? size : 0;
    enter_dentry(draft, parent);
    return size > 0 ? 0 : -1;
}

// The clip is begun, and the draft is at the file.
static __always_inline void clip_path(struct draft *draft, struct clip *clip)
{
    bool deleted = !is_at_mount_root(draft) && !DENTRY(draft)->d_hash.pprev;
    int end = 0;
    draft->path_size = 0;
#pragma nounroll
    for (int i = 0; i < STEPS_MAX && !end; i++)
        end = climb(draft);
    clip->flags = (deleted ? CLIP_DELETED : 0) | (end > 0 ? 0 : CLIP_CUT);
    keep_clip(draft, clip, draft->path_size);
}

// Returns the size of its address, which is put after `name`.
static __always_inline __u64 describe_unix(struct socket_clip *name, struct unix_sock *sock)
{
    struct sock *peer = BPF_CORE_READ(sock, peer);
    struct unix_address *address = BPF_CORE_READ(sock, addr);
    if (peer)
        name->peer_inode = BPF_CORE_READ(peer, sk_socket, file, f_inode, i_ino);
    if (!address)
        return 0;
    __u64 size = at_most(BPF_CORE_READ(address, len) - sizeof(short), 108);
    const char *start = __builtin_preserve_access_index((const char *)&address->name);
    return bpf_probe_read_kernel(name + 1, size, start + sizeof(short)) == 0 ? size : 0;
}

static __always_inline void clip_socket(struct draft *draft, struct clip *clip, struct file *file)
{
    struct socket_clip *name = (void *)(clip + 1);
    struct socket *socket = BPF_CORE_READ(file, private_data);
    struct sock *sock = BPF_CORE_READ(socket, sk);
    struct sock_common *common = (void *)sock;
    __u16 family = BPF_CORE_READ(common, skc_family);
    __u64 more = 0;
    *name = (struct socket_clip){.inode = BPF_CORE_READ(file, f_inode, i_ino),
                                 .family = family,
                                 .type = BPF_CORE_READ(socket, type),
                                 .protocol = BPF_CORE_READ(sock, sk_protocol),
                                 .port = BPF_CORE_READ(common, skc_num),
                                 .peer_port = BPF_CORE_READ(common, skc_dport)};
    if (family == FAMILY_INET) {
        bpf_core_read(name->address, 4, &common->skc_rcv_saddr);
        bpf_core_read(name->peer_address, 4, &common->skc_daddr);
    } else if (family == FAMILY_INET6 && bpf_core_field_exists(common->skc_v6_daddr)) {
        bpf_core_read(name->address, 16, &common->skc_v6_rcv_saddr);
        bpf_core_read(name->peer_address, 16, &common->skc_v6_daddr);
    } else if (family == FAMILY_UNIX && bpf_core_type_exists(struct unix_sock)) {
        more = describe_unix(name, (void *)sock);
    }
    clip->kind = CLIP_SOCKET;
    keep_clip(draft, clip, sizeof *name + more);
}

static __always_inline void clip_pseudo(struct draft *draft, struct clip *clip, struct file *file)
{
    struct pseudo_clip *name = (void *)(clip + 1);
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    name->file_system = BPF_CORE_READ(inode, i_sb, s_magic);
    if (name->file_system == SOCKFS_MAGIC) {
        clip_socket(draft, clip, file);
        return;
    }
    name->inode = BPF_CORE_READ(inode, i_ino);
    long size = bpf_probe_read_kernel_str(name + 1, COMPONENT_MAX, DENTRY(draft)->d_name.name);
    clip->kind = CLIP_PSEUDO;
    keep_clip(draft, clip, sizeof *name + (size > 0 ? size : 0));
}

__noinline int clip_descriptor(struct draft *draft, __u32 fd)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct fdtable *table = task->files->fdt;
    struct file *file = NULL;
    if (!draft || fd >= table->max_fds)
        return 0;
    struct clip *clip = begin_clip(draft, CLIP_PATH, fd);
    bpf_probe_read_kernel(&file, sizeof file, table->fd + fd);
    if (!file || !clip)
        return 0;
    struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
    char *inner = (void *)BPF_CORE_READ(file, f_path.mnt);
    enter_mount(draft, (void *)(inner - bpf_core_field_offset(((struct mount *)0)->mnt)));
    enter_dentry(draft, dentry);
    if (!is_at_mount_root(draft) && DENTRY(draft)->d_parent == dentry)
        clip_pseudo(draft, clip, file);
    else
        clip_path(draft, clip);
    return 0;
}
