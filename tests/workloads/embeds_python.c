// A program that has Python as a library, and runs it on a thread that is not the main one.
#include <Python.h>
#include <pthread.h>

static int count, status;

static void *host_thread(void *arguments)
{
    status = Py_BytesMain(count, arguments);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    count = argc;
    // Naming the type makes the linker move it out of the library.
    if (!PyCode_Type.tp_name || pthread_create(&thread, NULL, host_thread, argv) != 0)
        return 1;
    pthread_join(thread, NULL);
    return status;
}
