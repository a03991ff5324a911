#include "arch/decoder.h"

#include <elf.h>

struct error *decoder_create(const struct arch *arch, bool intel_syntax, struct decoder **decoder)
{
    return arch->elf_machine == EM_AARCH64 ? capstone_create(decoder)
                                           : zydis_create(arch, intel_syntax, decoder);
}

void decoder_destroy(struct decoder *decoder)
{
    if (decoder)
        decoder->destroy(decoder);
}
