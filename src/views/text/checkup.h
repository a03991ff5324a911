#pragma once

#include "analysis/checkup.h"
#include "views/output.h"

void show_checkup(struct output *out, const struct checkup *checkup);
void show_checkup_json(struct output *out, const struct checkup *checkup);
