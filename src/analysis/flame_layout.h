// Where the boxes of a flame graph go. Stacks are laid side by side, and neighbours that start
// alike share those boxes: in order of their names, or of time if `folded` keeps that.
#pragma once

#include "profile/folded.h"

struct flame_amount {
    struct weight weight;
    u64 waiting; // how much of the period
    u64 base;
};

struct flame_box {
    u32 node; // NO_ID for the one under all
    u32 depth;
    u64 start; // the period to the left of it
    struct flame_amount amount;
};

struct flame_layout {
    VEC(struct flame_box) boxes; // left to right, callers first
    u32 rows;
    bool pruned;
};

// Leaves out boxes of less than `least` period, and then all but the `most` widest.
void flame_lay_out(struct flame_layout *layout, const struct folded *folded, u64 least,
                   size_t most);
