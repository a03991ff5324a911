// What the commands that draw share.
#pragma once

#include "commands/cli/options.h"

option_parser option_pixels;     // u64, from 1 to 100,000
option_parser option_font_size;  // double, from 0.1 to 1,000
option_parser option_above_zero; // double

// Options on a `struct flame_style`.
extern const struct option flame_style_options[];

// Where a picture goes unless -o says: standard output if that is redirected, and else `file`.
const char *picture_path(const char *file);
