#include "record/destination.h"

#include <unistd.h>

struct error *destination_open(const char *path, struct new_file *file,
                               struct writer_options *options)
{
    *options = (struct writer_options){STDOUT_FILENO, "standard output", .piped = true};
    if (!streq(path, "-")) {
        TRY(new_file_create(file, path, FILE_RECORDING));
        *options = (struct writer_options){file->fd, file->path, lseek(file->fd, 0, SEEK_CUR) != 0};
    }
    if (isatty(options->fd))
        return error_remedy(error_new("a recording cannot go to a terminal"),
                            "Pipe it into 'stethos report -i -', or name a file with -o.");
    return NULL;
}
