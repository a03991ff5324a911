// A back end as a destination. Profiles go to its spool, and a thread of its own sends them on.
#pragma once

#include "profile/labelled/destination.h"

// The spool is a directory within `spools`. It need not be possible to reach the server yet.
// `shown` is the URL for messages, and lives as long as the destination.
MUST_CHECK struct error *forwarder_open(const char *url, const char *spools, struct notes *notes,
                                        struct profile_destination **destination,
                                        const char **shown);
