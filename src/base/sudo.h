// Under sudo, what we make is for the user who ran it. It is made with that user's rights, never
// made as root and then handed over, so the kernel decides what they may have.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// Whether a file with this owner is ours: it belongs to us, to root, or to the user behind sudo.
bool is_own_user(uid_t owner);

// openat() for a file that it creates, and mkdirat(). Under sudo, the result belongs to the user if
// they could have made it themselves, and else to root. They return -1 and set errno on failure.
int create_for_user(int directory, const char *name, int flags, mode_t mode);
int mkdir_for_user(int directory, const char *name, mode_t mode);
