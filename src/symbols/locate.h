// Finds the files behind an image. A file with another build id is never used.
#pragma once

#include "symbols/image.h"

// Each returns NULL if there is none; -v shows where it looked.
struct binary *locate_binary(struct image *image);
struct binary *locate_debug(struct image *image, const struct binary *binary);
// The file that dwz moved the common parts of `debug` to.
struct binary *locate_shared_debug(struct image *image, const struct binary *debug);

// Where perf would have saved a file ("elf", "kallsyms") for a build id; NULL without a home.
char *locate_in_perf_cache(const struct build_id *id, const char *kind);
