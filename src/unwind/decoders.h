// Decoders for code that can do without: one for each architecture, made when first needed.
#pragma once

#include "arch/decoder.h"

// Zero-initialise it.
struct decoders {
    struct decoder *of[3];
    bool tried[3];
};

// NULL if it cannot be made.
static inline struct decoder *decoders_get(struct decoders *decoders, const struct arch *arch)
{
    size_t index = arch->has_link_register ? 2 : arch->word_size == sizeof(u32);
    if (!decoders->tried[index])
        error_free(decoder_create(arch, false, &decoders->of[index]));
    decoders->tried[index] = true;
    return decoders->of[index];
}

static inline void decoders_deinit(struct decoders *decoders)
{
    for (size_t i = 0; i < ARRAY_SIZE(decoders->of); i++)
        decoder_destroy(decoders->of[i]);
}
