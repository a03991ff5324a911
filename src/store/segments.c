#include "store/segments.h"

#include "base/file.h"

#include <errno.h>
#include <stdio.h>

#define TIME_FORMAT "%Y%m%dT%H%M%SZ"

struct store_segment segment_named(u64 start, u64 number)
{
    struct store_segment segment = {.start = start / SECOND * SECOND};
    time_t seconds = (time_t)(start / SECOND);
    struct tm utc;
    size_t size =
        strftime(segment.name, sizeof segment.name, TIME_FORMAT, gmtime_r(&seconds, &utc));
    snprintf(segment.name + size, sizeof segment.name - size, "-%016" PRIx64 ".profiles", number);
    return segment;
}

struct error *segments_list(store_segment_vec *segments, const char *store)
{
    scoped(string_vec_free) string_vec names = {0};
    if (!list_directory(&names, "%s", store))
        return error_errno(errno, "cannot read %s", store);
    vec_each (name, &names) {
        struct tm utc = {0};
        const char *rest = strptime(*name, TIME_FORMAT "-", &utc);
        if (!rest)
            continue;
        struct store_segment segment =
            segment_named(timegm(&utc) * SECOND, strtoull(rest, NULL, 16));
        if (streq(segment.name, *name))
            vec_push(segments, segment);
    }
    return NULL;
}
