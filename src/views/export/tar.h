// A tar file packed with zstd, as `tar xf` reads it. Its files are private to whoever unpacks them.
#pragma once

#include "base/bytes.h"
#include "base/notes.h"
#include "views/output.h"

struct tar {
    struct output *out;
    struct notes *notes;
    struct ZSTD_CCtx_s *packer;
    u64 written; // packed bytes
};

void tar_init(struct tar *tar, struct output *out, struct notes *notes);
void tar_add(struct tar *tar, const char *name, struct bytes contents, i64 modified);
void tar_finish(struct tar *tar);
void tar_deinit(struct tar *tar);
