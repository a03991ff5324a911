// Where the debug data of a distribution's binary is to be had. Nothing is asked of the network.
#pragma once

#include "symbols/image.h"

// By this machine's own records, so both are NULL unless the image's file is installed here. They
// last as long as the image.
struct debug_origin {
    const char *package; // or NULL
    const char *server;  // for DEBUGINFOD_URLS; or NULL
};

struct debug_origin image_debug_origin(struct image *image);
