// What a reader of one runtime provides, and what it may call. Each reader has a folder here and a
// line in readers.c.
//
// A reader finds a language's frames in a running process, from outside. It adds them to the native
// frames of a sample in either of two ways:
//
//  - `step` sees each frame of the native walk. It may say what runs there, and take the step to
//    the caller itself. This is for frames that lie in the copy of the stack.
//  - `splice` runs after that walk, and places frames that were found elsewhere by stack addresses.
//
// A language's frames always go just outside the native frame that runs them, as its callers, and
// that frame stays in the chain. Views hide it if it is compiled code, which they name better.
//
// All calls come from the stream's thread, in the order of the records, and only while recording.
// The stream lags behind the process, which may have changed or gone since the sample. What cannot
// be trusted ends the stack with runtime_cut(), and is never guessed.
#pragma once

#include "perfdata/sample.h"
#include "runtimes/memory.h"
#include "symbols/language.h"
#include "unwind/walk.h"

struct counters;
struct rings;
struct runtimes;
struct sampler;
struct stack_copy;

// A process that has a runtime. It lasts until the process ends or calls exec.
struct runtime_process {
    const struct runtime_reader *reader;
    i32 pid;                     // in our PID namespace
    const struct arch *arch;     // always the machine's own, with 64-bit words
    struct remote_memory memory; // with a fresh budget for each attach and each sample
    struct space *space;         // its executable mappings as of the record in hand
    struct image *image;         // the file that the runtime was recognised by
    struct binary *binary;       // that file, also from a container; NULL for a made-up process
    u64 load_bias;               // a link address in that file plus this is the address in memory
    struct sampler *sampler;     // if the BPF program is loaded; or NULL
    const struct rings *rings;   // that its samples come through; NULL for a made-up process
    const struct counters *counters;

    void *state;      // the reader's, NULL at first
    void **shared;    // the reader's for all of its processes, NULL at first
    char version[32]; // the reader sets it as soon as it knows: "3.13.1"

    // Answers runtime_symbol() for a process that a test has made up; or NULL.
    u64 (*made_up_symbol)(const struct runtime_process *process, const char *name);

    struct runtimes *all; // private
};

enum attach_result {
    ATTACHED,
    ATTACH_LATER,       // it has not started up yet; try again at its next sample
    ATTACH_NOT_MINE,    // the file only has the name of one
    ATTACH_UNSUPPORTED, // the quality line names `version`, and the stacks stay native
};

struct native_frame {
    u64 pc, sp;          // `pc` is a return address in all but an interrupted frame
    struct image *image; // NULL if nothing is mapped there
};

struct placed_frame {
    u32 native, frame; // it calls the native frame of that index
};

// One sample's walk.
struct runtime_walk {
    struct runtime_process *process;
    const struct sample *sample;
    const char *thread_name;
    const struct stack_copy *copy; // what BPF sent with the sample, or NULL
    u64 round; // memory that is read while this stays the same is newer than the sample
    bool was_found_waiting;           // when recording began, so this is no real sample
    VEC(struct native_frame) natives; // so far, innermost first; in `step` the last is in hand

    // For `step`. The first frame has all of the sample's registers, and later ones the stack and
    // frame pointers. Read the stack with machine_load(): in the process it has changed by now.
    struct machine *machine;
    const struct mapping *mapping; // of the pc, or NULL; compiled code has `image->jit`
    bool interrupted;              // the pc is no return address, so the frame may be half built

    // For `splice`.
    bool is_whole; // the native walk reached the thread's entry point

    // The rest is private.
    VEC(struct placed_frame) placed;
    enum walk_end end;  // WALK_WHOLE until it is cut
    size_t last_native; // that stays, or SIZE_MAX
    bool drops_natives;
};

enum runtime_step {
    STEP_NATIVE, // the native walk takes this step
    STEP_TAKEN,  // runtime_step_to() has moved the machine to the caller
    STEP_ROOT,   // this is the thread's outermost frame
    STEP_CUT,    // what runtime_cut() returns
};

// Why a stack ends early. Each has its label.
enum runtime_cut {
    CUT_COPY_ENDED, // the frame lies beyond the copy of the stack
    CUT_UNREADABLE, // the memory that describes it is gone, or may not be read
    CUT_CHANGED,    // that memory has changed since the sample, or makes no sense
    CUT_TOO_DEEP,
};

// Any function but `attach` may be NULL.
struct runtime_reader {
    const char *name; // for messages: "Python", "Java", "node"
    enum language language;
    const char *files[4]; // patterns for the base name of its program or library
    const char *symbol;   // a program of any other name has it too if it exports this; or NULL
    u64 lag_max;          // nanoseconds by which it wants samples at the latest; 0 for the usual

    // For what BPF must know by the first sample. It is called before that, with each file of such
    // a name that a target has loaded, or that a command may run; `pid` is then 0.
    void (*expect)(struct sampler *sampler, const struct binary *file, i32 pid, u64 load_bias);
    // Called when the code of such a file is mapped, which in a launched process is before it has
    // run or been relocated; for a running process, when recording starts; and in a forked child.
    // After ATTACH_NOT_MINE, another file of the process may be tried.
    enum attach_result (*attach)(struct runtime_process *process);
    // Comes before `attach` in a child of an attached process, to copy or share what is known.
    void (*fork)(struct runtime_process *child, const struct runtime_process *parent);
    // Releases `state`. It is called once for each process, whatever `attach` returned.
    void (*detach)(struct runtime_process *process);
    // Releases `*shared`, if that was set, after the last process.
    void (*finish)(void *shared);

    // A native walk may start again, so `begin` and the steps may come several times for a sample.
    // Frames and cuts of the earlier attempt are dropped.
    void (*begin)(struct runtime_walk *walk);
    enum runtime_step (*step)(struct runtime_walk *walk);
    void (*splice)(struct runtime_walk *walk);

    // Whether a native function is the runtime's machinery, which `--frames language` hides in
    // stacks that have this language's frames. It is asked when a recording is read, so it has only
    // names: the base name of the file, whether that matches `files`, and the function's as in the
    // symbol table, which is NULL if unknown. Without it, all of such a file is machinery.
    bool (*is_machinery)(const char *file, bool is_runtime_file, const char *function);
};

// The address in the process of a symbol in the runtime's file, or 0. It searches, so keep it.
u64 runtime_symbol(const struct runtime_process *process, const char *name);

// Numbers a frame, and copies its strings. Equal frames get equal numbers, which hold for all
// processes until the recording ends, so keep them with the code that they were read from.
u32 runtime_frame(struct runtime_process *process, const struct language_frame *frame);

// For `step`: says that the native frame in hand runs this frame. Add the innermost first.
void runtime_add(struct runtime_walk *walk, u32 frame);
// For `step`: moves the machine to the caller, whose `sp` must lie above the present one, or at it
// for an interrupted frame. It strips a signature from `return_address`, and returns STEP_TAKEN.
enum runtime_step runtime_step_to(struct runtime_walk *walk, u64 return_address, u64 sp, u64 fp);

// For `splice`: the index of the native frame whose part of the stack holds an address. If the walk
// did not get that far, it is that of the outermost one.
size_t runtime_native_at(const struct runtime_walk *walk, u64 stack_address);
// For `splice`: says that the native frame of that index runs this frame. Add the innermost first:
// an index below the one before counts as that one.
void runtime_splice(struct runtime_walk *walk, size_t native, u32 frame);
// For `splice`, when its frames were not read at the sample's moment: keeps them apart from the
// native and kernel frames. A view shows the one or the other, and so no stack that never existed.
void runtime_drop_natives(struct runtime_walk *walk);

// Ends the stack with a label, which the quality line counts. In `step` it follows the frame in
// hand, with all that was added to that. In `splice` it follows the last frame that was spliced. If
// there is none, the native stack stays, with the label at its innermost frame in the runtime.
enum runtime_step runtime_cut(struct runtime_walk *walk, enum runtime_cut why);
