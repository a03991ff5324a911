// The compiled code that a recording stores: only what its samples hit. See docs/jit.md.
#pragma once

#include "symbols/jit/jit.h"

// Call it for the first hit on an address, and again if other code has come there.
void jit_hit(struct jit *jit, u64 address);
// Puts `picks` from number `first` on, once they are up to date. Returns how many there are.
size_t jits_put_stored(struct buffer *out, struct jits *jits, size_t first);
// Takes one entry; false if it is damaged. What is already there is passed over.
MUST_CHECK bool jits_get_stored(struct bytes *bytes, struct jits *jits);
// For the start of another file: nothing counts as hit or as stored any more.
void jits_reset_stored(struct jits *jits);
