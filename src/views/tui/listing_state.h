// What listing.c and listing_draw.c share.
#pragma once

#include "views/tui/listing.h"

struct shown_row {
    struct listing_row row;
    u32 number; // if not 0, this line of the row's file instead: one that has no code
};

struct listing {
    struct view view;
    const struct listing_source *source;
    const struct profile *profile;
    u32 function, event;
    char *event_name;
    struct annotation annotation;
    struct annotation_style style;
    bool shows_addresses, hides_arrows, hides_numbers;

    VEC(struct shown_row) rows;
    u32_vec row_by_instruction;
    u32_vec hottest; // the rows that have samples, heaviest first
    struct scroll scroll;
    int shift;
    char *search;
};

// The instruction of a row, or NULL.
const struct instruction *listing_instruction(const struct listing *listing, size_t row);
struct weight listing_weight(const struct listing *listing, size_t row);
// What a row says, without its margins.
void put_listing_row(struct buffer *text, const struct listing *listing, size_t row);
int listing_page(const struct listing *listing);
void listing_draw(struct view *view);
