#include "views/export/tar.h"

#include "base/parallel.h"

#include <stdio.h>
#include <zstd.h>

enum {
    BLOCK = 512,
    PIECE = 4 * MIB
};

// GNU's form, which has room for any name and size.
struct tar_header {
    char name[100], mode[8], user[8], group[8], size[12], modified[12], checksum[8], type;
    char link[100], magic[8], rest[247];
};
_Static_assert(sizeof(struct tar_header) == BLOCK, "a header is one block");

static const char zeros[2 * BLOCK];

void tar_init(struct tar *tar, struct output *out, struct notes *notes)
{
    *tar = (struct tar){out, notes, ZSTD_createCCtx()};
    if (!tar->packer)
        out_of_memory();
    ZSTD_CCtx_setParameter(tar->packer, ZSTD_c_checksumFlag, true);
    ZSTD_CCtx_setParameter(tar->packer, ZSTD_c_nbWorkers, (int)parallel_width());
}

static void pack(struct tar *tar, const void *data, size_t size, ZSTD_EndDirective directive)
{
    struct buffer *text = &tar->out->text;
    ZSTD_inBuffer in = {data, size};
    for (size_t pending = 1; directive == ZSTD_e_end ? pending : in.pos < size;) {
        ZSTD_outBuffer out = {buffer_reserve(text, ZSTD_CStreamOutSize()), ZSTD_CStreamOutSize()};
        pending = ZSTD_compressStream2(tar->packer, &out, &in, directive);
        if (ZSTD_isError(pending))
            out_of_memory();
        text->size += out.pos;
        tar->written += out.pos;
        output_drain(tar->out);
    }
}

// In octal if that fits, and otherwise in binary after a mark.
static void set_number(char field[12], u64 number)
{
    if (number >> 33 == 0) {
        snprintf(field, 12, "%011" PRIo64, number);
        return;
    }
    field[0] = '\x80';
    for (int i = 11; number; i--, number >>= 8)
        field[i] = (char)number;
}

static void add_entry(struct tar *tar, char type, const char *name, struct bytes contents,
                      i64 modified)
{
    struct tar_header header = {
        .mode = "0000600", .user = "0000000", .group = "0000000", .type = type, .magic = "ustar  "};
    memcpy(header.name, name, strnlen(name, sizeof header.name));
    set_number(header.size, contents.left);
    set_number(header.modified, MAX(modified, 0));
    unsigned sum = ' ' * sizeof header.checksum;
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const u8 *)&header)[i];
    snprintf(header.checksum, sizeof header.checksum, "%07o", sum);
    pack(tar, &header, sizeof header, ZSTD_e_continue);

    autofree char *activity = xasprintf("Packing %s", name);
    for (size_t done = 0; done < contents.left && !tar->out->failure; done += PIECE) {
        note_progress(tar->notes, activity, done, contents.left);
        pack(tar, contents.at + done, MIN(contents.left - done, PIECE), ZSTD_e_continue);
    }
    pack(tar, zeros, -contents.left % BLOCK, ZSTD_e_continue);
}

void tar_add(struct tar *tar, const char *name, struct bytes contents, i64 modified)
{
    if (strlen(name) >= sizeof((struct tar_header){0}.name))
        add_entry(tar, 'L', "././@LongLink", bytes_of(name, strlen(name) + 1), 0);
    add_entry(tar, '0', name, contents, modified);
}

void tar_finish(struct tar *tar)
{
    pack(tar, zeros, sizeof zeros, ZSTD_e_end);
    note_progress_end(tar->notes);
}

void tar_deinit(struct tar *tar)
{
    ZSTD_freeCCtx(take(tar->packer));
}
