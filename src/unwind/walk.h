// Walks a copy of a user stack, by unwind tables where there are some and by guesses elsewhere.
#pragma once

#include "perfdata/sample.h"
#include "symbols/space.h"
#include "unwind/machine.h"
#include "unwind/rules.h"

// What still fits in a record beside the kernel's part of the chain and a tracepoint's fields.
enum {
    WALK_FRAMES_MAX = 7000
};

// A caller's address is its return address less one, which lies within the call.
struct step {
    process_addr address;
    frame_id frame;
    bool in_kernel;
};

typedef VEC(struct step) step_vec;

enum walk_end {
    WALK_WHOLE, // it reached the thread's entry point
    WALK_COPY_ENDED,
    WALK_NO_RULE,
    WALK_BAD_FRAME,
    WALK_TOO_DEEP,
    WALK_NO_COPY,     // how any of those is counted if the kernel could copy no stack at all
    WALK_OTHER_STACK, // it leads to a stack that was not copied
    WALK_RED_ZONE,    // it needs what lies just below the stack pointer
    WALK_NO_FILE,     // the binary that has the tables is missing
    WALK_UNREADABLE,  // a runtime's memory was gone, or could not be read
    WALK_CHANGED,     // it had changed since the sample
    WALK_END_COUNT,
};

enum guidance {
    GUIDE_PASSES,  // the walk takes this step
    GUIDE_STEPPED, // the guide has moved the machine to the caller
    GUIDE_ENDS,
};

// Someone who knows frames that unwind tables do not. The walk then starts with all registers.
struct walk_guide {
    // Comes before each attempt at the walk, whose steps start at that index.
    void (*begin)(struct walk_guide *guide, size_t first_step);
    // Comes for each frame that the machine is in, which is the step of that index.
    enum guidance (*step)(struct walk_guide *guide, struct machine *machine,
                          const struct mapping *mapping, bool interrupted, size_t step);
    enum walk_end end; // for GUIDE_ENDS
};

// What a walk found out, besides its frames.
struct walk_notes {
    u64 linked_sp;        // of the outermost frame that it reached on another stack, or 0
    bool inferred;        // some step through a binary was taken without unwind tables
    enum stack_link link; // by which it left the stacks that were copied
    u64 link_marker;      // the return address into the frame that has that link
};

struct walker {
    struct rules rules;
    struct guesser *guesser; // made when first needed
    struct met_caller *met;  // likewise
    struct skid *skid;       // likewise
    u64 vector_granule;      // to assume for a sample that has none; or 0
    struct image *unknown;   // for an address that is not mapped
    bool thorough;           // take every step by libdw's full rows: slow, and a check on the rules
    struct stack_parts more; // for the caller to fill in before a walk, and to empty after
    struct walk_guide *guide; // likewise; or NULL
    struct walk_notes latest;
    u64_vec cuts_by_image; // for the caller's count of where stacks were cut
    u64 last_sp;           // of the outermost frame that the latest walk reached on its first stack
};

// It may be deinitialised twice.
void walker_deinit(struct walker *walker);
// Drops all that goes by the ids of frames. See rules_forget_frames().
void walker_forget_frames(struct walker *walker);
// Call it for an image that is about to go.
void walker_forget_image(struct walker *walker, const struct image *image);

// A sample's stack pointer, or 0.
u64 walk_first_sp(const struct arch *arch, const struct registers *registers);
// The same for the program counter.
u64 walk_first_pc(const struct arch *arch, const struct registers *registers);

// Appends the frames from the sampled instruction outwards. If the sample's chain has a user part,
// which the kernel found by frame pointers, that carries on where the copy of the stack cannot.
enum walk_end walk_stack(struct walker *walker, const struct arch *arch, struct space *space,
                         const struct sample *sample, step_vec *steps);
