// What is known of one HotSpot VM.
//
// A sample is walked some time after it was taken, and by then its code may have been freed and
// the memory used again. So everything that is kept has the times at which it was first and last
// seen. What was seen both before and after a sample was there at the sample. What was seen only
// afterwards is believed too, unless classes have been unloaded meanwhile.
#pragma once

#include "base/map.h"
#include "runtimes/hotspot/layout.h"
#include "runtimes/reader.h"
#include "unwind/decoders.h"

// On the monotonic clock.
struct sightings {
    u64 first, last;
};

struct code_heap {
    u64 start, end;
    u64 segment_map;
    u32 segment_shift;
};

// The VM's count of the classes that it has unloaded.
struct unloads {
    u64 counter;  // its address, or 0 if none has been found
    u64 searched; // bytes of counters that have been looked through for it
    u64 count;
    u64 checked, changed; // when it was last read, and last found to have changed
    u64 changed_before;   // a time by which all but the latest unloading had happened
};

struct hotspot {
    struct runtime_process *process;
    struct remote_memory *memory;
    struct hotspot_layout layout;
    u64 code_start, code_end, call_stub_return;
    VEC(struct code_heap) heaps;

    u64 sample_time; // of the sample in hand
    bool is_gone;    // the process has ended, so what is kept is all there is
    struct unloads unloads;

    size_t kept_bytes; // roughly, in the methods and blobs
    VEC(struct java_method *) methods;
    struct map method_by_address;
    VEC(struct blob *) blobs;
    struct map blob_by_segment, blob_by_address;

    VEC(struct transition) transitions; // of the interpreter, in order
    bool has_transitions;
    struct decoders decoders;
    bool has_java_frames; // the walk in hand
};

// Call it when the VM has started. False if its code cache makes no sense.
MUST_CHECK bool hotspot_find_code(struct hotspot *vm);
// Call it before each sample is walked.
void hotspot_begin_sample(struct hotspot *vm, u64 time);
// Call it after reading something for the first time, since that may be newer than the count.
void hotspot_check_unloads(struct hotspot *vm);
// Call it after a read has failed. Returns `is_gone`.
bool hotspot_check_gone(struct hotspot *vm);

// Whether something that is there now was there at the sample.
static inline bool hotspot_was_there(const struct hotspot *vm, struct sightings seen)
{
    return seen.first <= vm->sample_time || vm->unloads.changed <= vm->sample_time;
}

static inline bool hotspot_has_code_at(const struct hotspot *vm, u64 address)
{
    return address >= vm->code_start && address < vm->code_end;
}

// DWARF's number for the register in which a caller hands the interpreter its stack pointer.
u8 hotspot_caller_sp_register(const struct hotspot *vm);
// The next number in a stream of the VM's debugging information.
u32 hotspot_get_number(const struct hotspot *vm, struct bytes *stream);
