// Names for code that a runtime compiled. They come from the recording if it stores them, and
// otherwise from the process's jitdump and perf map, which are read when first needed.
//
// A jitdump says what was at an address at a given time. A perf map has no times, so a recorder
// notes when it grows. A runtime may write its map only as it exits. See docs/jit.md.
#pragma once

#include "symbols/image.h"
#include "symbols/jit/dump.h"
#include "symbols/jit/map.h"
#include "symbols/jit/runtimes.h"

// The compiled code of one process.
struct jit {
    struct jits *all;
    struct image *image;
    i32 pid;
    struct jit_author author;
    struct jit *parent; // whose code it inherited, or NULL
    u64 forked_at;      // from that; 0 if before the recording
    const struct runtime *runtime;
    u64 samples;

    struct jit_table stored_dump, stored_map, stored_dated;
    struct jit_dump dump;
    struct jit_map map;
    bool sought_dump, sought_map;
    u64 dump_read_at, map_read_at;
    bool has_code; // it has mapped memory for some
    bool hit;      // a sample or its stack was in its code
    bool is_read;  // its stacks have had a language's frames
    bool entered, executed, exited;

    // For jit/stored.c: the addresses hit, and how many codes of each table were held against them.
    u64_vec addresses, new_addresses;
    size_t checked[3];
    struct map stored_orders;
};

// Without a code, it stands for what is known of the process.
struct jit_pick {
    struct jit *jit;
    struct jit_code *code;
};

struct jits {
    struct images *images;
    u64 now;        // the time of the record in hand
    bool monotonic; // times are CLOCK_MONOTONIC
    VEC(struct jit *) list;
    struct map by_pid;
    struct jit_homes homes;

    bool storing; // keep `picks`: the codes that were hit, which a recording needs
    VEC(struct jit_pick) picks;
};

// A JIT image has the path of its process's map file.
i32 jit_pid(const char *path);
// Whether a mapping of this name is memory that no file describes.
bool jit_is_anonymous(const char *path);
// Whether it is such memory or a file of huge pages, which a program may copy its own code to.
bool may_hold_moved_text(const char *path);

void jits_init(struct jits *jits, struct images *images);
// Any thread may call this for an executable mapping, as soon as the kernel reports it.
void jits_pin_mapping(struct jits *jits, i32 pid, const char *path);
// Finds or makes one.
struct jit *jits_get(struct jits *jits, i32 pid);
// Reads what running processes have added to their files. `finished` is for the last call.
void jits_catch_up(struct jits *jits, bool finished);
// Releases the processes whose images are doomed, unless a child or a recording needs their code.
// Call it before images_sweep().
void jits_sweep(struct jits *jits);
// Adds what another stream of the same recording has found at its samples. For each of its timed
// codes, `numbers` gets the index in `codes` of the same code here.
void jits_join(struct jits *jits, const struct jits *other, struct map *numbers,
               jit_code_vec *codes);
void jits_deinit(struct jits *jits);

// These report the events in the life of its process. `started` is the time of its fork or exec, or
// 0.
struct jit *jit_fork(struct jit *parent, i32 pid);
void jit_set_parent(struct jit *child, struct jit *parent);
void jit_exec(struct jit *jit);
void jit_mapped_code(struct jit *jit, u64 started);
void jit_mapped_dump(struct jit *jit, const char *path, u64 started);

// What a jitdump, or a dated line of a map, says is at an address now, or NULL.
struct jit_code *jit_timed_code(struct jit *jit, u64 address);
// What the rest of a map says is there, or NULL.
struct jit_code *jit_untimed_code(struct jit *jit, u64 address);
// The process that compiled the code found at an address: this one, or one it was forked from.
struct jit *jit_owner(struct jit *jit, const struct jit_code *code, u64 address);
bool jit_has_names(const struct jit *jit);
