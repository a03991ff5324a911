#include "runtimes/readers.h"

#include "runtimes/hotspot/hotspot.h"

const struct runtime_reader *const runtime_readers[] = {
    &hotspot_reader,
    NULL,
};
