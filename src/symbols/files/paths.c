#include "symbols/files/paths.h"

#include "base/base.h"

#include <ctype.h>

bool is_distribution_path(const char *path)
{
    static const char *const prefixes[] = {"/usr/",    "/lib/", "/lib32/", "/lib64/",
                                           "/libx32/", "/bin/", "/sbin/"};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (starts_with(path, prefixes[i]))
            return !starts_with(path, "/usr/local/");
    return false;
}

// What follows may be a version, " (deleted)", or what an installer adds to a temporary name.
bool is_library_path(const char *path)
{
    for (const char *at = path_base(path); (at = strstr(at, ".so")); at++)
        if (!isalpha((u8)at[strlen(".so")]))
            return true;
    return false;
}

bool is_archive_path(const char *path)
{
    static const char *const suffixes[] = {".apk", ".zip", ".jar", ".aar", ".whl",
                                           ".par", ".pex", ".pyz", ".tar"};
    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
        if (ends_with(path, suffixes[i]))
            return true;
    return false;
}
