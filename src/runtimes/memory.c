#include "runtimes/memory.h"

#include <assert.h>
#include <errno.h>
#include <sys/uio.h>

static size_t read_process(struct remote_memory *memory, u64 address, void *to, size_t size)
{
    struct iovec here = {to, size};
    struct iovec there = {(void *)(uintptr_t)address, size}; // NOLINT(performance-no-int-to-ptr)
    ssize_t count = process_vm_readv(memory->pid, &here, 1, &there, 1, 0);
    if (count < 0 && errno == ESRCH && memory->tid != memory->pid)
        count = process_vm_readv(memory->tid, &here, 1, &there, 1, 0);
    if (count < 0)
        memory->error = errno;
    return MAX(count, 0);
}

static size_t read_bytes(struct remote_memory *memory, u64 address, void *to, size_t size)
{
    u64 offset = address - memory->start;
    if (offset >= memory->bytes.left) {
        memory->error = EFAULT;
        return 0;
    }
    size = MIN(size, memory->bytes.left - offset);
    memcpy(to, memory->bytes.at + offset, size);
    return size;
}

struct remote_memory remote_of_process(i32 pid)
{
    return (struct remote_memory){read_process, REMOTE_READS_MAX, REMOTE_BYTES_MAX, .pid = pid,
                                  .tid = pid};
}

struct remote_memory remote_of_bytes(u64 start, const void *data, size_t size)
{
    return (struct remote_memory){read_bytes, REMOTE_READS_MAX, REMOTE_BYTES_MAX, .start = start,
                                  .bytes = bytes_of(data, size)};
}

void remote_renew(struct remote_memory *memory)
{
    memory->reads_left = REMOTE_READS_MAX;
    memory->bytes_left = REMOTE_BYTES_MAX;
    memory->failed = false;
}

size_t remote_read_some(struct remote_memory *memory, u64 address, void *to, size_t size)
{
    if (!size || !memory->reads_left || size > memory->bytes_left)
        return 0;
    memory->reads_left--;
    memory->bytes_left -= size;
    return memory->read(memory, address, to, size);
}

bool remote_read(struct remote_memory *memory, u64 address, void *to, size_t size)
{
    if (remote_read_some(memory, address, to, size) == size)
        return true;
    memset(to, 0, size);
    memory->failed = true;
    return false;
}

bool remote_cstring(struct remote_memory *memory, u64 address, char *to, size_t size)
{
    assert(size);
    if (memchr(to, '\0', remote_read_some(memory, address, to, size)))
        return true;
    *to = '\0';
    memory->failed = true;
    return false;
}
