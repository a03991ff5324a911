// usage: fibers LIBRARY MILLISECONDS
// Spins in c(), under b() and a(), in a coroutine of that library.
#include <boost/context/fiber.hpp>
#include <cstdlib>
#include <ctime>
#include <string>
extern "C" {
#include <pcl.h>
#include <st.h>
}

#define KEEP extern "C" __attribute__((noipa))

static volatile unsigned long sink;
static clock_t deadline;

KEEP void c() { for (int i = 0; i < 300000; i++) sink = sink + 1; }
KEEP void b() { c(); sink = 0; }
KEEP void a() { while (clock() < deadline) b(); }

int main(int, char **argv)
{
    namespace context = boost::context;
    std::string library = argv[1];
    deadline = atoi(argv[2]) * (CLOCKS_PER_SEC / 1000);
    if (library == "boost") {
        context::fiber([](context::fiber &&back) { a(); return std::move(back); }).resume();
    } else if (library == "pcl") {
        co_call(co_create([](void *) { a(); sink = 0; }, nullptr, nullptr, 65536));
    } else {
        st_init();
        st_thread_join(st_thread_create([](void *) -> void * { a(); return nullptr; }, nullptr, 1, 0), nullptr);
    }
}
