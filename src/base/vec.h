// Typed growable arrays. Zero-initialise one; growing it moves its items.
//
//     VEC(struct point) points = {0};
//     vec_push(&points, (struct point){1, 2});
//     vec_each (point, &points)
//         draw(point);
//     vec_free(&points);
#pragma once

#include "base/memory.h"

#define VEC(type)                \
    struct {                     \
        __typeof__(type) *items; \
        size_t count, capacity;  \
    }

typedef VEC(u32) u32_vec;
typedef VEC(u64) u64_vec;
typedef VEC(int) int_vec;
typedef VEC(char *) string_vec; // owns its strings: release it with string_vec_free()

NEVER_NULL void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);

#define vec_item_size(vec) sizeof(__typeof__(*(vec)->items))

#define vec_reserve(vec, wanted)                                     \
    ((void)(unlikely((wanted) > (vec)->capacity || !(vec)->items) && \
            ((vec)->items =                                          \
                 vec_grow((vec)->items, &(vec)->capacity, wanted, vec_item_size(vec)))))

// Appends a value and returns a pointer to it.
#define vec_push(vec, ...)                               \
    ({                                                   \
        __typeof__(*(vec)->items) pushed_ = __VA_ARGS__; \
        vec_reserve(vec, (vec)->count + 1);              \
        (vec)->items[(vec)->count] = pushed_;            \
        &(vec)->items[(vec)->count++];                   \
    })

// Makes the array at least `wanted` long, filling each byte of the new items with `byte`.
#define vec_extend(vec, wanted, byte)                              \
    do {                                                           \
        size_t wanted_ = (wanted);                                 \
        if (wanted_ > (vec)->count) {                              \
            vec_reserve(vec, wanted_);                             \
            memset((vec)->items + (vec)->count, byte,              \
                   (wanted_ - (vec)->count) * vec_item_size(vec)); \
            (vec)->count = wanted_;                                \
        }                                                          \
    } while (0)

#define vec_last(vec) (&(vec)->items[(vec)->count - 1])
#define vec_pop(vec) ((vec)->items[--(vec)->count])

#define vec_each(item, vec) \
    for (__auto_type item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)

#define vec_sort(vec, compare) \
    ((vec)->count ? qsort((vec)->items, (vec)->count, vec_item_size(vec), compare) : (void)0)

#define vec_sort_with(vec, compare, context)                                                  \
    ((vec)->count ? qsort_r((vec)->items, (vec)->count, vec_item_size(vec), compare, context) \
                  : (void)0)

// Keeps, in their order, the items for which a condition on the pointer `item` holds.
#define vec_keep(item, vec, condition)           \
    do {                                         \
        size_t kept_ = 0;                        \
        vec_each (item, vec)                     \
            if (condition)                       \
                (vec)->items[kept_++] = *(item); \
        (vec)->count = kept_;                    \
    } while (0)

// Of neighbours with the same `field`, keeps only the first.
#define vec_drop_repeats(vec, field) \
    vec_keep(item_, vec, !kept_ || item_->field != (vec)->items[kept_ - 1].field)

// In an array sorted by `field`: how many items have a `field` of at most `value`.
#define vec_upper_bound(vec, field, value)              \
    ({                                                  \
        size_t low_ = 0, high_ = (vec)->count;          \
        while (low_ < high_) {                          \
            size_t middle_ = (low_ + high_) / 2;        \
            if ((vec)->items[middle_].field <= (value)) \
                low_ = middle_ + 1;                     \
            else                                        \
                high_ = middle_;                        \
        }                                               \
        low_;                                           \
    })

#define vec_free(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

// `autovec u32_vec ids = {0};` frees any VEC at the end of its scope.
#define autovec scoped(free_indirect)

void string_vec_free(string_vec *strings);
bool string_vec_has(const string_vec *strings, const char *text);
// Appends the pieces of `text` between any of `separators`, leaving out empty ones.
void string_vec_split(string_vec *strings, const char *text, const char *separators);

bool int_vec_has(const int_vec *numbers, int number);
// Sorts the numbers and drops repeats.
void int_vec_normalise(int_vec *numbers);
