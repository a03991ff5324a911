// The contents of the feature sections that more than one part of the program needs.
#pragma once

#include "base/build_id.h"
#include "perfdata/header.h"

// Sections hold strings as a length and then that many bytes, padded with NULs.
const char *get_feature_string(struct bytes *bytes);
void put_feature_string(struct buffer *out, const char *text);
// Their count, and each of them up to a NULL.
void put_feature_strings(struct buffer *out, char *const *texts);

// A feature that is one string, such as FEATURE_ARCH; "" if it is absent.
const char *feature_string(const struct header *header, enum feature feature);

// The recorder's command line. Free the array; the words stay the header's.
typedef VEC(const char *) feature_words;
feature_words feature_command_line(const struct header *header);
// Its options alone: the words before any "--".
feature_words feature_options(const struct header *header);

// FEATURE_EVENT_DESC and FEATURE_GROUP_DESC hold the events' names and groups.
void features_read_events(struct header *header);
void features_write_events(struct header *header);

// An entry of FEATURE_BUILD_ID.
struct build_id_entry {
    const char *path;
    struct build_id id;
    u16 cpumode; // PERF_RECORD_MISC_USER, _KERNEL, …
};

bool get_build_id_entry(struct bytes *section, struct build_id_entry *entry);
void put_build_id_entry(struct buffer *section, const struct build_id_entry *entry);

// FEATURE_SAMPLE_TIME: when the first and the last sample were taken.
bool feature_sample_times(const struct header *header, u64 *first, u64 *last);
// FEATURE_CLOCK_DATA: what to add to a sample's time to get nanoseconds since 1970.
bool feature_wall_clock_offset(const struct header *header, u64 *offset);
// Fills in each CPU's NUMA node, as far as the recording names them; none above `highest`.
void feature_cpu_nodes(const struct header *header, int highest, int_vec *nodes);
