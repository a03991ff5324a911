// Files by build id from the debuginfod servers in DEBUGINFOD_URLS.
//
// libdebuginfod brings curl and TLS with it, so it is loaded at the first question. All questions
// together get DEBUGINFOD_MAXTIME seconds, or 30; after that, or a failure, none is asked.
#pragma once

#include "symbols/files/cache.h"

// Zero-initialise all but `notes` and `lock`.
struct server {
    struct notes *notes;
    pthread_mutex_t lock;
    struct server_client *client;
    bool given_up;
};

bool server_client_available(void);
// The path of the downloaded file, or NULL. `name` is for messages. Any thread may call it.
char *server_fetch(struct server *server, const struct build_id *id, enum kept_kind kind,
                   const char *name);
// Where an earlier download would be, by us or by a debugger; NULL without a home.
char *server_cache_path(const struct build_id *id, enum kept_kind kind);
void server_deinit(struct server *server);
