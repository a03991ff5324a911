#include "base/vec.h"

void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    size_t doubled = MAX(2 * *capacity, 8);
    *capacity = MAX(wanted, doubled);
    return xreallocarray(items, *capacity, item_size);
}

void string_vec_free(string_vec *strings)
{
    vec_each (text, strings)
        free(*text);
    vec_free(strings);
}

bool string_vec_has(const string_vec *strings, const char *text)
{
    vec_each (each, strings)
        if (streq(*each, text))
            return true;
    return false;
}

void string_vec_split(string_vec *strings, const char *text, const char *separators)
{
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        vec_push(strings, xstrndup(text, length));
        text += length;
    }
}

bool int_vec_has(const int_vec *numbers, int number)
{
    vec_each (each, numbers)
        if (*each == number)
            return true;
    return false;
}

static int compare_ints(const void *a, const void *b)
{
    return COMPARE(*(const int *)a, *(const int *)b);
}

void int_vec_normalise(int_vec *numbers)
{
    vec_sort(numbers, compare_ints);
    size_t kept = 0;
    vec_each (each, numbers)
        if (kept == 0 || numbers->items[kept - 1] != *each)
            numbers->items[kept++] = *each;
    numbers->count = kept;
}
