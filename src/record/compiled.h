// Keeps a recording that is being written supplied with the compiled code that its samples hit.
#pragma once

#include "perfdata/writer.h"
#include "symbols/jit/jit.h"

// Queues what follows the `stored` pieces that the file has. Set `jits->storing` beforehand.
void compiled_store(struct jits *jits, struct writer *writer, size_t *stored);
// The same at a file's end. Names may have come after their samples, so all go there once more.
void compiled_finish(struct jits *jits, struct writer *writer, size_t *stored);
