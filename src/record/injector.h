// Copies a recording, adding what other tools need in order to name its code. stethos itself needs
// none of it. See docs/jit.md.
#pragma once

#include "base/new_file.h"
#include "perfdata/writer.h"
#include "record/jitted.h"
#include "stream/recording.h"

struct inject_request {
    const char *path; // "-" for standard output
    bool build_ids;   // of the binaries that samples hit
    bool all_build_ids;
    bool jit;
    bool needs_chains;     // so raw stacks, which are copied as they are, are refused
    bool plain;            // even if the recording is compressed
    bool drops_identities; // since command lines may hold secrets
};

// Zero-initialise it, and open the recording so that its chunks go to `chunks`.
struct injector {
    struct buffer chunks;

    // The rest is private.
    const struct inject_request *request;
    struct recording *recording;
    struct sink sink;
    struct header header; // as written
    struct new_file file;
    struct writer writer;
    struct buffer records;
    struct callchain callchain;
    struct jitted jitted;
    size_t jit_stored;
    size_t seen_frames;
    VEC(bool) seen_images;
    struct buffer build_ids; // entries that are not written yet
};

MUST_CHECK struct error *injector_run(struct injector *injector, struct recording *recording,
                                      const struct inject_request *request);
void injector_deinit(struct injector *injector);
