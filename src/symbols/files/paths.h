// What a path says about a file, without a look at it.
#pragma once

#include <stdbool.h>

// Whether a package manager looks after it, and so will never write over it.
bool is_distribution_path(const char *path);
// Whether it is named as a shared library is: "libc.so.6" and "ssl.so", but not "app.socket".
bool is_library_path(const char *path);
// Whether it is named as an archive is, in which each mapping may be of another member.
bool is_archive_path(const char *path);
