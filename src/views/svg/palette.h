// The colours of a flame graph. A name's family of colours says what it is, and its shade comes
// from its hash, so it looks the same in every picture.
#pragma once

#include "profile/folded.h"

struct palette;

// Each lists the choices if there is none of that name.
MUST_CHECK struct error *palette_find(const char *name, const struct palette **palette);
// "blue" or "#rrggbb"
MUST_CHECK struct error *paper_find(const char *name, u32 *colour);

// The usual palette, which NULL stands for, tells kinds of code apart, and what `waits` from what
// runs.
bool palette_is_usual(const struct palette *palette);
u32 palette_colour(const struct palette *palette, const char *name, enum code_kind kind,
                   bool waits);
u32 palette_paper(const struct palette *palette);
// From blue at -1 to red at 1.
u32 colour_of_change(double change);

// Colours that names keep from one picture to the next. Zero-initialise it.
struct colour_book {
    struct interner names;
    u32_vec colours;
};

// The name's colour, which becomes `fresh` if it had none.
u32 colour_book_intern(struct colour_book *book, const char *name, u32 fresh);
// The file has lines of NAME->rgb(R,G,B). It need not exist.
MUST_CHECK struct error *colour_book_read(struct colour_book *book, const char *path,
                                          struct notes *notes);
MUST_CHECK struct error *colour_book_write(const struct colour_book *book, const char *path);
void colour_book_deinit(struct colour_book *book);
