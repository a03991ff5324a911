#include "unwind/eh_frame.h"

// Returns whether any entry follows a terminator.
static bool cover_terminators(u8 *section, size_t size)
{
    bool has_covered = false, hid_entries = false;
    u8 *previous = NULL;
    for (struct bytes rest = bytes_of(section, size); rest.left >= sizeof(u32);) {
        u8 *entry = section + (size - rest.left);
        u32 length = get_u32(&rest);
        if (length) {
            get_bytes(&rest, length);
            hid_entries |= has_covered;
            previous = entry;
        } else if (previous) {
            length = entry - previous;
            memcpy(previous, &length, sizeof length);
            has_covered = true;
        }
    }
    return hid_entries;
}

void mended_eh_frame_init(struct mended_eh_frame *mended, const struct binary *binary)
{
    Elf_Scn *section = binary_section(binary, ".eh_frame", NULL);
    struct bytes file = binary_contents(binary), stored = binary_section_bytes(binary, ".eh_frame");
    if (!section || !stored.left)
        return;
    mended->bytes = xmemdup(stored.at, stored.left);
    if (!cover_terminators(mended->bytes, stored.left))
        return;
    mended->elf = elf_memory((char *)file.at, file.left);
    Elf_Data *data = elf_rawdata(elf_getscn(mended->elf, elf_ndxscn(section)), NULL);
    if (data && data->d_size == stored.left) {
        data->d_buf = mended->bytes;
        mended->cfi = dwarf_getcfi_elf(mended->elf);
    }
}

void mended_eh_frame_deinit(struct mended_eh_frame *mended)
{
    dwarf_cfi_end(mended->cfi);
    elf_end(mended->elf);
    free(mended->bytes);
}
