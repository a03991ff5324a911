// An image is something that code is mapped from: a binary, the kernel, a module, JIT memory.
// All processes that map the same one share it.
//
// A place in an image is an *offset*: in its file if it has one, and otherwise the address itself.
// What is known about an image comes from the recording if it is stored there, and otherwise from
// files, which are found and read when first needed. One thread at a time may use an image.
//
// Images last as long as their `struct images`, unless that is swept. Time is then divided into
// *epochs*, and an image is released once it has been out of use for a whole epoch and nothing
// holds it.
#pragma once

#include "base/interner.h"
#include "base/notes.h"
#include "base/pool.h"
#include "symbols/dwarf/sources.h"
#include "symbols/files/pin.h"
#include "symbols/files/server.h"
#include "symbols/files/sharing.h"
#include "symbols/kernel/kallsyms.h"
#include "symbols/kernel/ksym_lookup.h"
#include "symbols/language.h"

#include <semaphore.h>
#include <stdatomic.h>

#define KERNEL_NAME "[kernel.kallsyms]" // the path of the kernel's image, as perf has it

enum image_kind {
    IMAGE_UNKNOWN, // stands in where nothing is mapped
    IMAGE_FILE,
    IMAGE_VDSO,
    IMAGE_JIT,
    IMAGE_KERNEL,
    IMAGE_MODULE,
    IMAGE_OTHER, // has nothing to read names from: [stack], a BPF program, a guest's kernel
};

// What a mapping record says about an image. Records that agree share one.
struct image_key {
    enum image_kind kind;
    const char *path;
    struct build_id build_id;
    u64 inode;   // see file_number()
    u32 edition; // that is part of it; see pin.h
};

// A number that identifies a file. If one inode has held several programs, in turn or as members of
// an archive, each gets its own number.
static inline u64 file_number(u64 inode, u32 part)
{
    return part ? (u64)part << 32 | (u32)inode : inode;
}

struct image {
    struct images *all;
    u32 id; // which a later image gets once this one has been swept away
    struct image_key key;
    const char *identity; // the key as bytes, in `all->keys`
    u64 used_in;          // the latest epoch in which it was mapped or asked for
    atomic_uint holders;  // any thread may let go of it
    const char *name;     // short: "libc.so.6", "[ext4]"
    char level; // as reports show it: '.' user, 'k' kernel, 'g' and 'u' guest, 'H' hypervisor
    struct build_id build_id; // as recorded, or once its file is open, as found
    bool unidentified;        // its file is open, but the recording gave no build id for it

    struct jit *jit; // of a JIT image: it has the names, which depend on the time

    // Of one that holds a language's frames: see language_table.h. Its kind is IMAGE_OTHER.
    enum language language;
    bool is_source; // its path is that of their source file
    u8 reader;      // of a program: 0, or what runtimes_see_program() has found

    u8 told_kind; // of one that is only a name: 1 more than its enum code_kind, or 0 if unknown

    // Its latest mapping. A kernel's `start` is that of the symbol that `all->kernel_anchor` names.
    struct {
        i32 pid;
        u64 start, end;
        u64 offset;     // in its file
        u32 generation; // of its inode, or 0
        bool reused;    // another file has had the same inode
    } seen;

    struct {
        bool present;
        bool missed;          // the recorder could not read its file, and has nothing to know it by
        u64 fingerprint;      // or 0
        segment_vec segments; // with these, debug data is of use without the binary
        struct symtab functions;
        struct map first_source; // by offset; a run of sources ends with the real function
        source_vec sources;
    } stored;

    struct {
        bool sought_binary, sought_debug, sought_shared_debug, sought_origin;
        bool loaded_functions, loaded_data, loaded_sources;
        bool warned, shift_known, unlisted;
        struct pinned container; // the way into it, for the first images that have one
        struct binary *binary, *debug, *shared_debug;
        size_t copied, copied_early; // its part in the `copied` of the images and of the pins
        struct image *lender;        // which owns those files and has the tables: see sharing.h
        struct images *_Atomic lent_to;
        struct interner made_names;    // of functions that no table has
        struct symtab functions, data; // by link address
        struct sources *sources;
        const char *debug_package, *debug_server; // see packages.h
        u64 fingerprint;                          // or 0; see image_fingerprint()
        u64 slide; // of a kernel or module: its address when recorded, less that in its tables
        u64 shift; // and less that in kallsyms, unless it is `unlisted` there
    } local;
};

struct symbol_options {
    const char *symfs;             // files are looked for under this directory
    const string_vec *directories; // and, by their last parts, in these; may be NULL
    const char *kallsyms;
    const char *vmlinux;
};

struct images {
    struct symbol_options options;
    struct notes *notes;
    VEC(struct image *) list; // by id; sweeping leaves NULLs
    size_t count;             // without those
    u64 epoch;
    struct pool keys, names;
    struct interner strings; // that are never released
    struct pins pins;
    struct server server;
    atomic_size_t containers; // images that hold the way into one
    atomic_size_t copied;     // bytes of files that are held in memory
    struct jits *jits;        // or NULL
    struct images *first;     // of the recordings that are merged, or NULL
    struct sharing sharing;   // in use in that one

    // About the recording.
    bool live;             // its processes are running on this machine now
    bool is_lean;          // no source line or inlined call will be asked for
    bool foreign;          // it is known to come from another kernel or kind of machine
    i64 recorded_at;       // seconds since 1970, or 0
    const char *release;   // of its kernel, or ""
    const char *directory; // where its file lies, or NULL
    u64 size;              // of that file
    bool has_archive;      // unpacked in that directory; known only when merging
    const char *kernel_anchor;
    struct image *kernel;
    bool prefetch_kernel; // read its names in the background as soon as it is mapped

    struct {
        pthread_mutex_t lock;
        pthread_t thread;
        bool loading, loaded, borrowed;
        sem_t hurry;                        // ends the thread's wait
        atomic_bool begun, ended, unwanted; // its reading
        int failure;
        char *path;
        struct kallsyms symbols;
        struct ksym_lookup ksym_lookup;
    } kallsyms;

    struct {
        pthread_mutex_t lock;
        bool listed;
        string_vec paths;
    } module_files;
};

void images_init(struct images *images, const struct symbol_options *options, struct notes *notes);
void images_deinit(struct images *images);
// Finds or makes the image for a key.
struct image *images_get(struct images *images, const struct image_key *key);
// Whether it has the image for the key of a file.
bool images_have_file(const struct images *images, const struct image_key *key);
// The image of unmapped addresses, or of anything else that has only a name.
struct image *images_get_plain(struct images *images, const char *name, char level);
// The same, with one function of that name covering all of it.
struct image *images_get_labelled(struct images *images, const char *name, char level);

// Keeps an image through the next sweep.
static inline void image_use(struct image *image)
{
    image->used_in = image->all->epoch;
}

// To sweep: add one to `epoch`, call image_use() for all that is mapped, and then images_sweep().
// In between, these tell whether an image was out of use for the whole of the epoch that has just
// ended, and whether it is about to go.
static inline bool image_is_idle(const struct image *image)
{
    return image->used_in + 1 < image->all->epoch;
}

static inline bool image_is_doomed(const struct image *image)
{
    return image_is_idle(image) && !image->holders;
}

// Releases the doomed images with their files, tables and pins, each after a call of `leaves`.
void images_sweep(struct images *images, void (*leaves)(void *context, const struct image *image),
                  void *context);

// Its file, or NULL.
struct binary *image_binary(struct image *image);
// That of its file, if that is open and no part of the kernel; or 0.
u64 image_fingerprint(struct image *image);
// Gives it a file that the user named, in place of looking for one.
void image_adopt(struct image *image, struct binary *binary);
// Gives a kernel or module that has no build id the one that is running here.
void image_identify_running(struct image *image);
// Its separate debug data, or NULL.
struct binary *image_debug(struct image *image);
// The file that dwz moved the common parts of its debug data to, or NULL.
struct binary *image_shared_debug(struct image *image);
// Says that `path`, one of its files, is damaged. An image gets one such warning.
void image_warn_of_damage(struct image *image, const char *path);
// The same for a file that does not fit in memory.
void image_warn_of_memory(struct image *image);

// Where its files' tables have what is at an offset. False if it has no files.
MUST_CHECK bool image_link_address(struct image *image, file_offset offset,
                                   link_addr *link_address);
// The reverse, for code in a file.
MUST_CHECK bool image_offset(struct image *image, link_addr link_address, file_offset *offset);
// The link address if it is known, and else the offset: the address to show for it.
u64 image_shown_address(struct image *image, file_offset offset);
// The function or variable at a link address, by its files; or NULL.
const struct symbol *image_symbol_at(struct image *image, link_addr link_address);
// The function at an offset, with its `start` as an offset too.
MUST_CHECK bool image_find_function(struct image *image, file_offset offset,
                                    struct symbol *function);
// Appends the inlined calls at an offset, innermost first, and then the real function.
void image_find_sources(struct image *image, file_offset offset, bool with_lines,
                        source_vec *found);
// The same from its files, whatever the recording has stored.
void image_read_sources(struct image *image, file_offset offset, bool with_lines,
                        source_vec *found);
// The real function at a link address as its debug data has it, without a suffix such as ".cold";
// or NULL.
const char *image_debug_name(struct image *image, link_addr link_address);

static inline bool image_is_in_kernel(const struct image *image)
{
    return image->level == 'k';
}
