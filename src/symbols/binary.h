// An open ELF file: a program, a library, a kernel, or the separate debug data of one.
//
// Code has three kinds of position. An *address* is where a process has it, an *offset* is where
// the file has it, and a *link address* is where the file's own tables say it is.
#pragma once

#include "arch/arch.h"
#include "base/build_id.h"
#include "base/vec.h"

#include <gelf.h>
#include <sys/stat.h>

struct segment {
    u64 offset, link_address, size;
};

struct binary {
    char *path;
    int fd; // -1 for one in memory
    struct stat status;
    Elf *elf;
    const struct arch *arch; // NULL if not one of ours
    struct build_id build_id;
    u64 entry;
    VEC(struct segment) segments;
    VEC(void *) buffers; // what it was made from, and inflated sections
};

// These return NULL for anything but an ELF file. They take over `fd` and `data`.
struct binary *binary_open(const char *path);
struct binary *binary_from_fd(int fd, const char *path);
struct binary *binary_from_memory(void *data, size_t size, const char *name);
void binary_destroy(struct binary *binary);

MUST_CHECK bool binary_link_address(const struct binary *binary, u64 offset, u64 *link_address);
// The file's bytes from a link address to the end of its segment; overrun if there are none.
struct bytes binary_bytes_at(const struct binary *binary, u64 link_address);

// A section that has contents in this file, or NULL. `header` may be NULL.
Elf_Scn *binary_section(const struct binary *binary, const char *name, GElf_Shdr *header);
// Its contents as they are stored; overrun if there is no such section.
struct bytes binary_section_bytes(const struct binary *binary, const char *name);
bool binary_has_dwarf(const struct binary *binary);

// Whether a link address lies in one of the linker's tables of stubs.
bool binary_in_plt(const struct binary *binary, u64 link_address);
// The function around a link address according to the unwind tables, which stripping spares.
MUST_CHECK bool binary_unwind_range(const struct binary *binary, u64 link_address, u64 *start,
                                    u64 *size);

extern const char *const plt_section_names[]; // NULL ends them
