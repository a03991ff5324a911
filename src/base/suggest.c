#include "base/suggest.h"

#include "base/buffer.h"

#include <ctype.h>

enum {
    LONGEST = 96,
    SHOWN_MAX = 4
};

// Edits that turn one text into the other. Swapping neighbours is one edit; case is none.
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    u8 cost[LONGEST + 1][LONGEST + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            int best = cost[i - 1][j - 1] + (tolower((u8)a[i - 1]) != tolower((u8)b[j - 1]));
            best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

void suggest(struct suggestions *suggestions, const char *known)
{
    size_t typed = strlen(suggestions->typed), length = strlen(known);
    if (typed > LONGEST || length > LONGEST)
        return;
    size_t allowed = MIN(1 + typed / 4, 4);
    size_t distance = edit_distance(suggestions->typed, typed, known, length);
    if (distance > allowed && typed >= 3 && strcasestr(known, suggestions->typed))
        distance = allowed + 1; // a part of a name, which ranks after every near miss
    else if (distance > allowed || distance >= typed)
        return;

    string_vec *nearest = &suggestions->nearest;
    if (nearest->count == 0 || distance < suggestions->distance) {
        string_vec_free(nearest);
        suggestions->distance = distance;
    }
    if (distance == suggestions->distance && nearest->count < SHOWN_MAX &&
        !string_vec_has(nearest, known))
        vec_push(nearest, xstrdup(known));
}

struct error *error_suggest(struct error *error, struct suggestions *suggestions,
                            const char *prefix)
{
    string_vec *nearest = &suggestions->nearest;
    autobuffer struct buffer list = {0};
    for (size_t i = 0; i < nearest->count; i++) {
        const char *joint = i + 1 == nearest->count ? " or " : ", ";
        put_format(&list, "%s'%s%s'", i ? joint : "", prefix, nearest->items[i]);
    }
    string_vec_free(nearest);
    return list.size ? error_remedy(error, "Did you mean %s?", buffer_string(&list)) : error;
}
