#include "runtimes/readers.h"

#include "runtimes/hotspot/hotspot.h"
#include "runtimes/python/reader.h"

const struct runtime_reader *const runtime_readers[] = {
    &hotspot_reader,
    &python_reader,
    NULL,
};
