#include "runtimes/readers.h"

const struct runtime_reader *const runtime_readers[] = {
    NULL,
};
