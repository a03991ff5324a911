// Joins the profiles of several recordings. Addresses and ids mean nothing from one host or build
// to the next, so events, binaries and functions are matched by name.
#pragma once

#include "profile/profile.h"

// Adds `more` to `profile`, whose header gains the events that it lacked. Its tallies follow those
// that were there, in their order. Both recordings must outlive `profile`.
void profile_merge(struct profile *profile, const struct profile *more);
