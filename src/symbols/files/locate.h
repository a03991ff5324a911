// Finds the files behind an image. A file with another build id is never used.
//
// Each function returns NULL if there is none; -v shows where it looked.
#pragma once

#include "symbols/image.h"

struct binary *locate_binary(struct image *image);
// For locate_binary(). These also work out the image's `slide`.
struct binary *locate_vmlinux(struct image *image);
struct binary *locate_module(struct image *image);

// `binary` may be NULL.
struct binary *locate_debug(struct image *image, const struct binary *binary);
// Whether dwz moved the common parts of `debug` to another file, and that file.
bool has_shared_debug(const struct binary *debug);
struct binary *locate_shared_debug(struct image *image, const struct binary *debug);

// The .dwp file.
struct binary *locate_package(struct image *image);
// The .dwo file that a compiler wrote in `directory`. `fits` tells it from those of other builds.
struct binary *locate_split(struct image *image, const char *directory, const char *name,
                            bool (*fits)(void *context, struct binary *file), void *context);
