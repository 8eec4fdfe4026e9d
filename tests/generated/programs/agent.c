/* Stands in for a coding agent: runs one shell command as Claude Code does, then lives until its input ends. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    char session[64], output[4096], command[4096], pid[16];
    if (scanf("%63s %4095[^\n] %4095[^\n]", session, output, command) != 3) return 1;
    snprintf(pid, sizeof pid, "%d", getpid());
    if (fork() == 0) {
        setsid();
        setenv("CLAUDECODE", "1", 1);
        setenv("CLAUDE_PID", pid, 1);
        setenv("CLAUDE_CODE_SESSION_ID", session, 1);
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), 0);
        dup2(open(output, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644), 1);
        dup2(1, 2);
        execlp("bash", "bash", "-c", command, NULL);
        return 1;
    }
    wait(NULL);
    puts("returned");
    fflush(stdout);
    while (getchar() != EOF) {}
}
