// Counts in a perf.data file, as `perf stat record` keeps them: the threads and CPUs, then for each
// round a STAT record for each counter and a STAT_ROUND.
#pragma once

#include "base/new_file.h"
#include "capture/count_round.h"
#include "perfdata/reader.h"
#include "perfdata/writer.h"

// How the counts were shown when they were taken. Versions of perf disagree on the higher numbers.
enum stored_place {
    STORED_BY_CPU,
    STORED_TOTAL,
    STORED_BY_SOCKET,
    STORED_BY_DIE
};

struct count_settings {
    enum stored_place place;
    u64 interval; // or 0
    bool unscaled;
};

struct count_writer {
    const struct event_list *events;
    struct count_settings settings;
    char **command_line;
    struct notes *notes;

    bool begun;
    struct new_file file;
    struct header header;
    struct writer writer;
    u64_vec ids; // for each tally
    struct map thread_at;
};

// Fill in the first three fields first. "-" is standard output. Whatever had the name keeps it
// until the first round, and then becomes NAME.old.
MUST_CHECK struct error *count_writer_create(struct count_writer *writer, const char *path);
// The round that ends the run finishes the file.
MUST_CHECK struct error *count_writer_add(struct count_writer *writer,
                                          const struct count_round *round);
void count_writer_deinit(struct count_writer *writer);

struct count_reader {
    struct event_list events;
    char *command_line;
    struct count_settings settings; // known by the first round

    struct reader *file;
    struct count_round round;
    VEC(struct count_tally) threads;
    struct interner tally_ids;
};

// `file` has been opened, and none of its records read. It must outlive the reader.
void count_reader_init(struct count_reader *reader, struct reader *file);
// Tells the listener of each round. A round may have more tallies than the one before.
MUST_CHECK struct error *count_reader_play(struct count_reader *reader, count_listener *listener,
                                           void *context);
void count_reader_deinit(struct count_reader *reader);

// The numbers in those records.
enum {
    STAT_CONFIG_PLACE,
    STAT_CONFIG_INTERVAL,
    STAT_CONFIG_SCALE
};

enum {
    STAT_ROUND_INTERVAL,
    STAT_ROUND_FINAL
};
