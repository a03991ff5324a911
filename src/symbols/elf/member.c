#include "symbols/elf/member.h"

#include "base/file.h"
#include "symbols/elf/unpack.h"

#include <errno.h>
#include <unistd.h>

// To be mapped, a member must start on a page. So it is found without knowing the outer format.
#define PAGE_SIZE_MIN (4 * KIB)
#define CODE_OFFSET_MAX (256 * MIB) // within the member

// Up to the end of its section headers, which come last; or without them, all that is left.
static u64 member_size(struct bytes header, u64 left)
{
    const u8 *identity = get_bytes(&header, EI_NIDENT);
    bool wide = identity[EI_CLASS] == ELFCLASS64;
    get_bytes(&header,
              (wide ? offsetof(Elf64_Ehdr, e_shoff) : offsetof(Elf32_Ehdr, e_shoff)) - EI_NIDENT);
    u64 sections = wide ? get_u64(&header) : get_u32(&header);
    get_bytes(&header, sizeof(u32) + 3 * sizeof(u16)); // from e_flags to e_phnum
    u64 size = get_u16(&header);
    size *= get_u16(&header);
    return size && sections < left ? MIN(sections + size, left) : left;
}

static struct binary *read_member(int fd, const char *path, u64 base, u64 size)
{
    void *contents = size <= UNPACKED_MAX ? xmalloc(size) : NULL;
    if (contents && pread(fd, contents, size, (off_t)base) == (ssize_t)size)
        return binary_from_memory(contents, size, path);
    free(contents);
    return NULL;
}

static bool has_code_at(const struct binary *binary, u64 offset)
{
    vec_each (segment, &binary->segments)
        if (segment->executable && offset < segment->offset + segment->size)
            return true;
    return false;
}

struct binary *binary_open_member(const char *path, u64 offset)
{
    autoclose int fd = open_regular(path);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return NULL;
    u8 header[sizeof(Elf64_Ehdr)];
    for (u64 back = 0; back < MIN(offset, CODE_OFFSET_MAX); back += PAGE_SIZE_MIN) {
        u64 base = offset - back;
        if (pread(fd, header, sizeof header, (off_t)base) != sizeof header)
            break;
        if (memcmp(header, ELFMAG, SELFMAG) != 0)
            continue;
        u64 left = status.st_size - base;
        struct binary *binary =
            read_member(fd, path, base, member_size(bytes_of(header, sizeof header), left));
        if (binary && binary->damaged) { // as when Go or patchelf put the headers first
            binary_destroy(binary);
            binary = read_member(fd, path, base, left);
        }
        if (binary && has_code_at(binary, back)) {
            binary->status = status;
            binary->base = base;
            return binary;
        }
        binary_destroy(binary);
        break;
    }
    errno = ENOEXEC;
    return NULL;
}
