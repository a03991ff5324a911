#include "perfdata/directory.h"

#include "perfdata/sample.h"

#include <unistd.h>

// The files have no rounds, and one that serves several CPUs is in order only to within the size
// of their rings. So a round is ended after more than that.
#define ROUND_SIZE (64 * MIB)
#define TRIM_EVERY (8 * MIB)

struct directory_part {
    struct reader *reader;
    struct record next;
    u64 time;
};

bool is_recording_directory(const char *path)
{
    autofree char *head = xasprintf("%s/data", path);
    struct stat status;
    return stat(head, &status) == 0 && S_ISREG(status.st_mode);
}

static struct error *advance(struct directory *directory, struct directory_part *part)
{
    struct reader *head = directory->head, *reader = part->reader;
    TRY(reader_next(reader, &part->next));
    if (part->next.type >= RECORD_FIRST_SYNTHETIC || !part->next.type ||
        !record_time(&head->header, &part->next, &part->time))
        part->time = 0;
    if (reader != head && !part->next.type) {
        head->cut_short |= reader->cut_short;
        head->damaged |= reader->damaged;
        head->unknown_records += reader->unknown_records;
        for (size_t type = 0; type < RECORD_TYPE_COUNT; type++)
            head->type_counts[type] += reader->type_counts[type];
    }
    return NULL;
}

static struct error *next_merged(struct record_source *source, struct record *record)
{
    struct directory *directory = (struct directory *)source;
    if (directory->round_bytes >= ROUND_SIZE) {
        directory->round_bytes = 0;
        *record = record_at((const u8 *)&end_of_round, NULL, false);
        return NULL;
    }
    do {
        if (directory->taken)
            TRY(advance(directory, directory->taken));
        struct directory_part *oldest = NULL;
        vec_each (part, &directory->parts)
            if ((*part)->next.type && (!oldest || (*part)->time < oldest->time))
                oldest = *part;
        *record = (directory->taken = oldest) ? oldest->next : (struct record){0};
    } while (record->type == RECORD_FINISHED_ROUND);
    directory->round_bytes += record->size;
    if ((directory->untrimmed += record->size) > TRIM_EVERY) {
        directory->untrimmed = 0;
        vec_each (part, &directory->parts)
            input_trim(&(*part)->reader->input);
    }
    return NULL;
}

static struct directory_part *add_part(struct directory *directory, struct reader *reader)
{
    struct directory_part part = {reader};
    return *vec_push(&directory->parts, xmemdup(&part, sizeof part));
}

struct error *directory_open(struct directory *directory, struct reader *head)
{
    *directory = (struct directory){{next_merged}, head};
    TRY(advance(directory, add_part(directory, head)));
    for (size_t number = 0;; number++) {
        autofree char *path = xasprintf("%s.%zu", head->input.name, number);
        if (access(path, F_OK) != 0)
            break;
        struct directory_part *part = add_part(directory, xcalloc(1, sizeof *head));
        TRY(reader_open_bare(part->reader, path, head));
        TRY(advance(directory, part));
    }
    if (directory->parts.count == 1)
        return error_remedy(error_new("%s is only the header of a 'perf record --threads' "
                                      "directory, whose samples are in data.0 and so on",
                                      head->input.name),
                            "Name the whole directory, with all of its files.");
    return NULL;
}

void directory_deinit(struct directory *directory)
{
    vec_each (part, &directory->parts) {
        if ((*part)->reader != directory->head) {
            reader_deinit((*part)->reader);
            free((*part)->reader);
        }
        free(*part);
    }
    vec_free(&directory->parts);
}
