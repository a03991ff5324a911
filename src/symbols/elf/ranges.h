// Where functions begin and end according to the unwind tables, which stripping spares.
#pragma once

#include "symbols/elf/binary.h"

MUST_CHECK bool binary_unwind_range(struct binary *binary, link_addr link_address,
                                    struct unwind_range *range);
