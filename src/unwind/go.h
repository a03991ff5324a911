// What Go's unwind data leaves unsaid: where its stacks start, where its runtime moves to another,
// and that every frame saves the frame pointer.
#pragma once

#include "unwind/rules.h"

bool is_go_program(const struct binary *binary);
// Corrects the rule that was found for a frame of such a program, which may be RULE_NONE.
struct rule go_rule(const struct frame *frame, u64 link_address, struct rule rule);
