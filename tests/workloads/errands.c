// Does a little of everything, ROUNDS times (0: for ever): starts a program, talks to itself over
// TCP, reads a byte of FILE, syncs a file on the disk, computes and sleeps.
//
//     errands ROUNDS FILE DISK-FILE
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void talk(void)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, size) || listen(listener, 1) ||
        getsockname(listener, (void *)&address, &size) || connect(client, (void *)&address, size))
        exit(1);
    int server = accept(listener, NULL, NULL);
    char byte = 'x';
    if (write(client, &byte, 1) != 1 || read(server, &byte, 1) != 1)
        exit(1);
    close(client);
    close(server);
    close(listener);
}

static void use_files(const char *input, const char *output)
{
    char byte = 0;
    int from = open(input, O_RDONLY), to = open(output, O_WRONLY | O_CREAT, 0644);
    if (read(from, &byte, 1) < 0 || write(to, &byte, 1) != 1 || fsync(to))
        exit(1);
    close(from);
    close(to);
}

__attribute__((noipa)) void compute(void)
{
    for (volatile int i = 0; i < 3000000; i++)
        continue;
}

int main(int argc, char **argv)
{
    for (int rounds = atoi(argv[1]), done = 0; !rounds || done < rounds; done++) {
        if (vfork() == 0)
            _exit(execl("/bin/true", "true", NULL));
        wait(NULL);
        talk();
        use_files(argv[2], argv[3]);
        compute();
        usleep(100000);
    }
}
