/* Has the shape of a daemon that is too large to install: it listens where $LISTEN says, starts a child if $CHILD is set. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

int main(void) {
    const char *where = getenv("LISTEN");
    int is_path = where[0] == '/';
    struct sockaddr_un path = {.sun_family = AF_UNIX};
    struct sockaddr_in port = {AF_INET, htons(atoi(where)), {htonl(INADDR_LOOPBACK)}};
    strncpy(path.sun_path, where, sizeof path.sun_path - 1);

    int listener = socket(is_path ? AF_UNIX : AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (is_path ? bind(listener, (void *)&path, sizeof path) : bind(listener, (void *)&port, sizeof port)) return 1;
    if (listen(listener, 8)) return 1;
    if (getenv("CHILD") && !fork()) return execlp("sleep", "sleep", "600", (char *)0);
    close(mkstemp((char[]){"started-XXXXXX"}));
    while (accept(listener, 0, 0) >= 0) continue;
    return 1;
}
