// C++ names of every awkward kind. Each function is called once, and `thrower` three times.
#define KEPT __attribute__((noipa))

namespace ns
{
KEPT int f(int value)
{
    return value + 1;
}

KEPT int f(const char *text, long value)
{
    return *text + value;
}

static inline __attribute__((always_inline)) void hidden(int value)
{
    __asm__ volatile("" : : "r"(value));
}

struct Base {
    int inherited = 11;
};

struct Box : Base {
    int own = 22;
    KEPT int get() const
    {
        return own;
    }
    KEPT int get()
    {
        return inherited;
    }
    KEPT int operator<<(int shift)
    {
        return own << shift;
    }
    KEPT int operator()(const Box &other)
    {
        return other.own;
    }
    KEPT bool operator==(int value)
    {
        return own == value;
    }
    KEPT operator long()
    {
        return own;
    }
};

template <typename A, typename B> KEPT A pick(A a, B b)
{
    return a;
}

KEPT int a_function_with_a_name_that_is_longer_than_any_that_the_kernel_takes_for_an_event()
{
    return 1;
}
} // namespace ns

namespace
{
KEPT int anonymous(int value)
{
    return value;
}
} // namespace

KEPT int thrower(int value)
{
    if (value == 1)
        throw value;
    return value;
}

int main(int argc, char **)
{
    ns::Box box;
    const ns::Box &fixed = box;
    ns::hidden(argc);
    int sum = ns::f(argc) + ns::f("a", 2) + box.get() + fixed.get() + (box << 1) + box(fixed);
    sum += (box == 3) + (long)box + ns::pick<int, char>(1, 2) + anonymous(3);
    sum += ns::a_function_with_a_name_that_is_longer_than_any_that_the_kernel_takes_for_an_event();
    for (int i = 0; i < 3; i++) {
        try {
            sum += thrower(i);
        } catch (int) {
        }
    }
    return sum == 0;
}
