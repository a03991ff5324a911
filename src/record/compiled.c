#include "record/compiled.h"

#include "symbols/jit/stored.h"

static void store(struct jits *jits, struct writer *writer, size_t *stored, bool finished)
{
    jits_catch_up(jits, finished);
    autobuffer struct buffer chunk = {0};
    *stored = jits_put_stored(&chunk, jits, *stored);
    if (chunk.size)
        writer_add_chunk(writer, CHUNK_JIT, &chunk);
}

void compiled_store(struct jits *jits, struct writer *writer, size_t *stored)
{
    store(jits, writer, stored, false);
}

void compiled_finish(struct jits *jits, struct writer *writer, size_t *stored)
{
    store(jits, writer, stored, true);
    autobuffer struct buffer chunk = {0};
    if (!writer->options.piped && jits_put_stored(&chunk, jits, 0))
        writer_add_final_chunk(writer, CHUNK_JIT, &chunk);
}
