// The arithmetic of metrics, in the language of perf's JSON files:
//
//     d_ratio(a - b, 4 * c) if #SMT_on else min(a, cpu@d\,cmask\=1@) / c
//
// It has + - * / % < > & ^ |, "X if C else Y", min(), max() and d_ratio(), which is 0 where a
// division would be by 0. What its names mean is up to the caller.
#pragma once

#include "base/error.h"
#include "base/vec.h"

enum {
    FORMULA_STEPS_MAX = 1 << 16,
    FORMULA_DEPTH_MAX = 100,
};

// Steps refer to earlier ones, so the last has the result.
struct formula_step {
    char operation; // an operator's sign, or one of those below
    u32 left, right, condition;
    double number;
};

enum {
    STEP_NUMBER = '1',
    STEP_OPERAND = '$', // `left` says which
    STEP_MIN = 'v',
    STEP_MAX = 'A',
    STEP_RATIO = 'd',
    STEP_CHOICE = '?',
};

struct formula_builder {
    // Gives the step for a name: one with its '#', or a function's argument, or else a plain one.
    struct error *(*resolve)(struct formula_builder *builder, const char *function,
                             const char *name, u32 *step);
    VEC(struct formula_step) steps;
    unsigned depth;
};

// For `resolve`, which may also parse another formula.
u32 formula_number(struct formula_builder *builder, double number);
u32 formula_operand(struct formula_builder *builder, u32 operand);

MUST_CHECK struct error *formula_parse(struct formula_builder *builder, const char *text,
                                       u32 *step);
// Keeps only the steps that `result` depends on. A choice whose condition is a constant has been
// made by now, so the operands of its other branch go.
void formula_prune(struct formula_builder *builder, u32 result);

// NaN if it depends on an operand that is.
double formula_evaluate(const struct formula_step *steps, size_t count, const double *operands);
