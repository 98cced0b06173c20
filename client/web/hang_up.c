#include "client/web/hang_up.h"

#include <dirent.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

/* In milliseconds. It is negative unless this is a connection to the port that is still open at our end. */
static int64_t silence_of(int fd, int port) {
    struct sockaddr_in own = {0};
    struct tcp_info info;
    const bool is_open = getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) == 0 &&
                         own.sin_family == AF_INET && ntohs(own.sin_port) == port &&
                         getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
                         (info.tcpi_state == TCP_ESTABLISHED || info.tcpi_state == TCP_CLOSE_WAIT);
    return is_open ? (int64_t)info.tcpi_last_data_recv : -1;
}

static int find_quietest(int port) {
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return -1;
    int quietest = -1;
    int64_t longest = -1;
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        const int fd = (int)strtol(entry->d_name, NULL, 10);
        const int64_t silence = silence_of(fd, port);
        if (silence > longest) {
            longest = silence;
            quietest = fd;
        }
    }
    closedir(descriptors);
    return quietest;
}

void hang_up_on_quietest(int port) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* or two callers would choose the same */
    pthread_mutex_lock(&lock);
    /* Its number may have gone to something else by now. A copy keeps still while it is checked. */
    const int fd = fcntl(find_quietest(port), F_DUPFD_CLOEXEC, 0);
    if (fd >= 0) {
        if (silence_of(fd, port) >= 0)
            shutdown(fd, SHUT_RDWR);
        close(fd);
    }
    pthread_mutex_unlock(&lock);
}
