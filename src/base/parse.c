#include "base/parse.h"

#include "base/clock.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <math.h>

static bool scan_u64(const char **text, u64 *value)
{
    if (!isdigit((u8) * *text))
        return false;
    char *end;
    errno = 0;
    *value = strtoull(*text, &end, strncasecmp(*text, "0x", 2) == 0 ? 16 : 10);
    *text = end;
    return errno == 0;
}

bool parse_u64(const char *text, u64 *value)
{
    return scan_u64(&text, value) && !*text;
}

bool parse_int(const char *text, int *value)
{
    u64 magnitude;
    bool negative = *text == '-';
    if (!parse_u64(text + negative, &magnitude) || magnitude > INT_MAX)
        return false;
    *value = negative ? -(int)magnitude : (int)magnitude;
    return true;
}

bool parse_double(const char *text, double *value)
{
    char *end;
    *value = strtod(text, &end);
    return end != text && !*end && isfinite(*value);
}

bool parse_percentage(const char *text, double *share)
{
    autofree char *number = xstrndup(text, strlen(text) - ends_with(text, "%"));
    return parse_double(number, share) && *share >= 0 && *share <= 100;
}

bool parse_size(const char *text, u64 *bytes)
{
    static const char units[] = "BKMG";
    if (!scan_u64(&text, bytes))
        return false;
    if (!*text)
        return true;
    const char *unit = strchr(units, toupper((u8)*text));
    return unit && !text[1] &&
           !__builtin_mul_overflow(*bytes, UINT64_C(1) << 10 * (unit - units), bytes);
}

bool parse_seconds(const char *text, u64 *nanoseconds)
{
    u64 whole = 0;
    if (streq(text, ".") || (*text != '.' && !scan_u64(&text, &whole)) ||
        whole >= UINT64_MAX / SECOND)
        return false;
    *nanoseconds = whole * SECOND;
    if (*text == '.')
        for (u64 unit = SECOND / 10; isdigit((u8) * ++text); unit /= 10)
            *nanoseconds += unit * (*text - '0');
    return !*text;
}

i64 number_after(const char *text, const char *label, i64 otherwise)
{
    const char *found = text ? strstr(text, label) : NULL;
    return found ? strtoll(found + strlen(label), NULL, 10) : otherwise;
}

bool parse_ranges(const char *text, int most, int_vec *numbers)
{
    do {
        u64 first, last;
        if (!scan_u64(&text, &first))
            return false;
        last = first;
        if (*text == '-' && !(text++, scan_u64(&text, &last)))
            return false;
        if (last < first || last > (u64)most)
            return false;
        for (u64 number = first; number <= last; number++)
            vec_push(numbers, (int)number);
    } while (*text++ == ',');
    int_vec_normalise(numbers);
    return !text[-1];
}
