/* crowd COUNT own|leak: starts COUNT processes with ten descriptors each, as a coding agent starts commands.
 * It stays as the owner of those that it owns, which sleep. It exits after leaks, which are left with dead stdio.
 * With no arguments it is one such leak: a stdio server with the event loop and the wake-up pipes that Node makes. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

static int serve(void) {
    struct epoll_event event = {.events = EPOLLIN};
    int loop = epoll_create1(EPOLL_CLOEXEC), signals[2], lock[2];
    if (pipe2(signals, O_CLOEXEC) || pipe2(lock, O_CLOEXEC)) return 1;
    epoll_ctl(loop, EPOLL_CTL_ADD, signals[0], &event);
    epoll_ctl(loop, EPOLL_CTL_ADD, eventfd(0, EFD_CLOEXEC), &event);
    open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (write(1, "", 1) != 1) return 1;
    for (;;) epoll_wait(loop, &event, 1, -1);
}

static int leak(void) {
    int input[2], output[2];
    char ready;
    if (pipe2(input, O_CLOEXEC) || pipe2(output, O_CLOEXEC)) return 1;
    if (fork() == 0) {
        dup2(input[0], 0), dup2(output[1], 1), dup2(output[1], 2);
        _exit(execl("./mcp-server-notes", "mcp-server-notes", NULL));
    }
    close(output[1]);
    return read(output[0], &ready, 1) != 1;
}

static int own(void) {
    pid_t child = vfork(); /* returns once the child has started its program */
    if (child == 0) {
        for (int fd = 3; fd < 10; fd++) open(fd % 2 ? "/dev/null" : "/etc/passwd", O_RDONLY);
        _exit(execlp("sleep", "sleep", "86400", NULL));
    }
    return child < 0;
}

int main(int argc, char **argv) {
    if (argc != 3) return serve();
    int leaks = strcmp(argv[2], "leak") == 0;
    char pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    if (getenv("CLAUDECODE")) setenv("CLAUDE_PID", pid, 1);
    for (int made = 0; made < atoi(argv[1]); made++)
        if (leaks ? leak() : own()) return 1;
    if (write(1, "ready\n", 6) != 6) return 1;
    while (!leaks) pause();
    return 0;
}
