/* crowd COUNT own|leak: starts COUNT sleepers with ten descriptors each, as a coding agent starts commands.
 * It stays as the owner of those that it owns. It exits after leaks, which are left with dead stdio and a pipe of their own. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void sleep_with_files(int first_fd) {
    for (int fd = first_fd; fd < 10; fd++) open(fd % 2 ? "/dev/null" : "/etc/passwd", O_RDONLY);
    execlp("sleep", "sleep", "86400", NULL);
    _exit(1);
}

static void leak(void) {
    int input[2], output[2], own[2];
    if (pipe(input) || pipe(output)) _exit(1);
    dup2(input[0], 0), dup2(output[1], 1), dup2(output[1], 2);
    close(input[0]), close(input[1]), close(output[0]), close(output[1]);
    if (pipe(own)) _exit(1);
    sleep_with_files(5);
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    int leaks = strcmp(argv[2], "leak") == 0;
    char pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    if (getenv("CLAUDECODE")) setenv("CLAUDE_PID", pid, 1);
    for (int made = 0; made < atoi(argv[1]); made++) {
        pid_t child = vfork(); /* returns once the child has started its program */
        if (child < 0) return 1;
        if (child == 0) leaks ? leak() : sleep_with_files(3);
    }
    if (write(1, "ready\n", 6) != 6) return 1;
    while (!leaks) pause();
    return 0;
}
