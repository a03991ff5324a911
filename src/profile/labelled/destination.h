// Where labelled profiles go: a local store, or a back end behind its spool.
#pragma once

#include "profile/labelled/labelled.h"

// An implementation has one as a member, and its own function that opens it. That is where a bad
// URL or directory is refused.
struct profile_destination {
    // Takes a profile of one interval, which is the caller's again afterwards. The thread that
    // samples calls it, so it may write to a disk but must not wait for a network. It cannot fail:
    // what it has to drop, it warns of and adds to the `losses` of a later interval.
    void (*send)(struct profile_destination *destination, const struct labelled_profile *profile);
    // Delivers what can be delivered soon, and frees the destination. The error says what was not.
    struct error *(*close)(struct profile_destination *destination);
};

typedef VEC(struct profile_destination *) destination_vec;
