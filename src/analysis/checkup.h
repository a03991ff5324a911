// What this machine and user can do. Looking changes nothing: no setting, and no mount.
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct finding {
    const char *topic;
    bool is_fine;
    char *text; // a clause: what there is, or what lacks
    char *fix;  // lines, the commands among them whole; NULL if it is fine
};

struct checkup {
    VEC(struct finding) findings;
    bool can_measure; // anything at all
};

void checkup_run(struct checkup *checkup);
void checkup_deinit(struct checkup *checkup);
