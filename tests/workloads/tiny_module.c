// A kernel module that needs no kernel headers. Reading /sys/module/tiny/parameters/call calls
// tiny_sync() three times. It has no version, so only a kernel with CONFIG_MODULE_FORCE_LOAD takes
// it, and only before Linux 6.4, which began to check the size of `struct module`.
#define IN(name) __attribute__((used, section(name), aligned(8)))

struct request {
    long flags;
    struct {
        int kind, handle_id;
    } handle;
};

int tiny_calls = 100;
static volatile int jiffies = 42; // the kernel has one too

__attribute__((noipa)) int tiny_sync(struct request *request, int pause)
{
    int id = request->handle.handle_id;
    for (volatile int i = 0; i < pause; i++)
        continue;
    tiny_calls += id; // counted
    return id + jiffies;
}

static int get(char *buffer, const void *parameter)
{
    for (int id = 1; id <= 3; id++)
        tiny_sync(&(struct request){0, {9, id}}, 1000 * id);
    return 0;
}

static const struct {
    unsigned flags;
    void *set, *get, *free;
} operations = {.get = get};

IN(".gnu.linkonce.this_module") static struct {
    char state_and_list[24], name[56], rest[2048];
} module = {.name = "tiny"};

IN("__param") static const struct {
    const char *name;
    const void *module, *operations;
    unsigned short mode, level_and_flags;
    void *argument;
} parameter = {"call", &module, &operations, 0444, 0xff};

IN(".modinfo") static const char facts[] = "license=Dual MIT/GPL\0name=tiny";
