/* Fills a PID namespace: crowd COUNT LEAK_EVERY. Each process holds ten descriptors; every LEAK_EVERY-th is a leak. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void live(void) {
    for (int fd = 3; fd < 10; fd++) open(fd % 2 ? "/dev/null" : "/etc/passwd", O_RDONLY);
    execlp("sleep", "sleep", "3600", NULL);
}

static void leak(void) {
    int input[2], output[2];
    if (pipe(input) || pipe(output)) exit(1);
    dup2(input[0], 0), dup2(output[1], 1), dup2(output[1], 2);
    close(input[0]), close(input[1]), close(output[0]), close(output[1]);
    if (fork()) _exit(0);
    live();
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    for (int made = 1; made <= atoi(argv[1]); made++) {
        int is_leak = made % atoi(argv[2]) == 0;
        pid_t child = fork();
        if (child < 0) return 1;
        if (child == 0) is_leak ? leak() : live();
        if (is_leak) waitpid(child, NULL, 0);
    }
    if (write(1, "ready\n", 6) != 6) return 1;
    for (;;) pause();
}
