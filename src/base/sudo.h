// Under sudo, new files belong to the user who ran it. They are created with that user's rights,
// never created as root and then given away, so the kernel checks that the user may have them.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// Whether a file with this owner is ours: it belongs to us, to root, or to the user behind sudo.
bool is_own_user(uid_t owner);

// openat() for a file that it creates, and mkdirat(). Under sudo, the result belongs to the user if
// they could have made it themselves, and else to root. They return -1 and set errno on failure.
int create_for_user(int directory, const char *name, int flags, mode_t mode);
int mkdir_for_user(int directory, const char *name, mode_t mode);
