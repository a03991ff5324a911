// An open ELF file: a program, a library, a kernel or module, or the separate debug data of one.
//
// Code has three kinds of position. An *address* is where a process has it, an *offset* is where
// the file has it, and a *link address* is where the file's own tables say it is.
#pragma once

#include "arch/arch.h"
#include "base/build_id.h"
#include "base/vec.h"

#include <gelf.h>
#include <sys/stat.h>

// A kernel module is not linked yet. Its code is laid out from here, as the kernel lays it out.
#define MODULE_LINK_ADDRESS (UINT64_C(1) << 40)

struct segment {
    file_offset offset;
    link_addr link_address;
    u64 size;
    bool executable;
};

typedef VEC(struct segment) segment_vec;

struct unwind_range {
    u64 start, size;
};

struct binary {
    char *path;
    struct stat status;
    Elf *elf;
    const struct arch *arch; // NULL if not one of ours
    struct build_id build_id;
    u64 entry;
    u64 base;     // where it starts in the file that was mapped: 0, unless it is a member of that
    bool damaged; // found so far
    bool starved; // a section did not fit in memory, so what seems damaged may not be
    segment_vec segments;
    u64_vec placed; // of a module: the link address of each section, or 0 if it has none

    // The rest is private to symbols/.
    VEC(void *) buffers; // what it was made from, and inflated sections
    VEC(Elf *) views;    // see dwarf_over()
    VEC(struct unwind_range) ranges;
    struct go_table *go_table;
    bool listed_ranges, sought_go_table;
};

// These return NULL for anything but an ELF file, with errno at ENOEXEC if there was a file to
// read, or at ENOMEM if it does not fit. A binary holds no descriptor.
struct binary *binary_open(const char *path);
// These two take over `fd` and `data`.
struct binary *binary_from_fd(int fd, const char *path);
struct binary *binary_from_memory(void *data, size_t size, const char *name);
// Like binary_open(), but the file may be packed with xz, zstd or gzip, and is read whole: it does
// not matter what becomes of it afterwards.
struct binary *binary_read(const char *path);
// The same, but sections that only source lines and inlined calls need are left out, and take no
// memory. Sets `size` to what the rest takes.
struct binary *binary_read_lean(const char *path, size_t *size);
void binary_destroy(struct binary *binary);

// Call it before taking a failure of libelf or libdw for a fault of the file. It ends the program
// if the latest failure on this thread was for lack of memory.
void check_elf_memory(void);

struct bytes binary_contents(const struct binary *binary);

MUST_CHECK bool segments_link_address(const segment_vec *segments, file_offset offset,
                                      link_addr *link_address);
// `offset` is in the file that was mapped.
MUST_CHECK bool binary_link_address(const struct binary *binary, file_offset offset,
                                    link_addr *link_address);
// The file's bytes from a link address to the end of its segment; overrun if there are none.
struct bytes binary_bytes_at(const struct binary *binary, link_addr link_address);

// NULL if it has none.
const char *binary_section_name(const struct binary *binary, const GElf_Shdr *header);
// A section that has contents in this file, or NULL. `header` may be NULL.
Elf_Scn *binary_section(const struct binary *binary, const char *name, GElf_Shdr *header);
// Its contents as they are stored; overrun if there is no such section.
struct bytes binary_section_bytes(const struct binary *binary, const char *name);
bool binary_has_dwarf(const struct binary *binary);
// What to add to the value of a symbol in that section to get its link address.
u64 binary_section_base(const struct binary *binary, size_t section);
// A symbol of any kind that it defines, or zeros.
GElf_Sym binary_symbol(const struct binary *binary, const char *wanted);
// Whether it defines one for the dynamic linker. That table is much the shorter.
bool binary_exports(const struct binary *binary, const char *wanted);
// The link address of a symbol, or 0.
u64 binary_symbol_address(const struct binary *binary, const char *wanted);

// Whether a link address lies in one of the linker's tables of stubs.
bool binary_in_plt(const struct binary *binary, link_addr link_address);

extern const char *const plt_section_names[]; // NULL ends them
