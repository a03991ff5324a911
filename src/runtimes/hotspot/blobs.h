// The pieces of the VM's code cache, and which methods run at each place in them.
#pragma once

#include "runtimes/hotspot/vm.h"

enum blob_kind {
    BLOB_METHOD, // compiled from bytecode
    BLOB_NATIVE, // a native method's wrapper, or a method handle's intrinsic
    BLOB_INTERPRETER,
    BLOB_ADAPTER,  // between interpreted and compiled calls
    BLOB_DISPATCH, // finds the target of a virtual call, and jumps there
    BLOB_STUB,
};

// A place for which the compiler noted the methods and bytecodes: a call or a safepoint.
struct code_site {
    u32 offset;      // from the start of the code, of the instruction that follows
    u32 scope;       // the offset of its innermost scope's description, or 0
    u32 first_frame; // in the blob's `frames`, or NO_ID until it has been read
};

// What tells a blob from another that takes its place.
struct blob_identity {
    u64 name, size, method, compile_id;
};

struct blob {
    u64 address;
    struct blob_identity identity;
    struct sightings seen;
    bool is_freed;

    enum blob_kind kind;
    u32 frame;            // its own name, as a stub or as a method that is being entered; or NO_ID
    u64 code, code_end;   // addresses, as are the next two
    u64 body, body_end;   // from the end of the prologue to a method's own stubs
    u64 frame_size;       // in bytes, with the return address; 0 if it has no fixed size
    bool is_safepoint;    // its return address is the instruction that polled
    bool is_upcall;       // C calls Java through it
    bool is_stub_library; // it holds many routines

    // For compiled methods.
    u64 deopt_handlers[2]; // a deoptimised frame returns to one, and keeps its true address
    u64 original_pc;       // at this offset from its stack pointer
    u64 scopes, metadata;
    VEC(struct code_site) sites; // in order
    u32_vec frames;              // of each site that has been read, innermost first, and then NO_ID

    VEC(struct exit) exits; // see exits.h
    struct map exit_by_pc;
};

// The blob that held an address at the sample, or NULL. It lasts until hotspot_forget_blobs().
struct blob *hotspot_blob(struct hotspot *vm, u64 address);
void hotspot_forget_blobs(struct hotspot *vm);

// The site of the call that returns to `pc`, or NULL.
struct code_site *blob_site_at(const struct blob *blob, u64 pc);
// The first site after an instruction in a method's body, or NULL.
struct code_site *blob_site_near(const struct blob *blob, u64 pc);

// What runs at a site, or with none the blob itself: frames from the innermost, and then NO_ID.
// NULL if that can no longer be read. They last until the next call.
const u32 *blob_frames(struct hotspot *vm, struct blob *blob, struct code_site *site);
