// A C++ or Rust name has its function at the end, after any amount of scopes and types. So it is
// shortened in the middle, by as few of these steps as make it fit:
//
//     std::vector<std::pair<int, app::Row>, std::allocator<…> >::push_back
//     std::vector<…pair<int, …Row>, …allocator<…> >::push_back     paths in brackets
//     std::vector<…>::push_back                                    brackets, the deepest first
//     app::…::Table::find                                          scopes between
//     …::Table::find    …able::find    …::find    find    fi…
//
// Any other name is cut at its end, or before an offset: "librus…+0x9643b0". names.js does the same
// in a browser.
#pragma once

#include "base/buffer.h"

// A table's last column is ruled no further than this, however long its longest name is.
#define RULE_MAX 100

// Puts at most `room` characters of a name that is already printable. `mark` is one character, and
// stands for what is left out.
void put_shortened(struct buffer *out, const char *name, size_t room, const char *mark);
