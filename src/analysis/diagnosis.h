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

struct diagnosis {
    VEC(struct finding) findings;
    bool can_measure; // anything at all
};

void diagnosis_run(struct diagnosis *diagnosis);
void diagnosis_deinit(struct diagnosis *diagnosis);
