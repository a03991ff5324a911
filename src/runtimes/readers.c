#include "runtimes/readers.h"

#include "runtimes/hotspot/hotspot.h"
#include "runtimes/python/reader.h"
#include "runtimes/v8/v8.h"

const struct runtime_reader *const runtime_readers[] = {
    &hotspot_reader,
    &python_reader,
    &v8_reader,
    NULL,
};
