/*
 * tracy_sink PROGRAM [ARGUMENT...]
 *
 * Runs a program that uses Tracy in a new network namespace that has only loopback, and stands in for Tracy's
 * server. It does no more than store the stream until that ends, so as to take little from the program. Then
 * it prints how many finished zones and plotted values the stream holds.
 */
#if __has_include(<common/TracyQueue.hpp>)
#include <arpa/inet.h>
#include <common/TracyProtocol.hpp>
#include <common/TracyQueue.hpp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <err.h>
#include <lz4.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

using tracy::QueueType;
using Frame = std::vector<char>;

static void leave_the_network() {
    if (unshare(CLONE_NEWNET | (geteuid() == 0 ? 0 : CLONE_NEWUSER)) < 0)
        err(1, "cannot make a network namespace");
    ifreq loopback = {};
    strcpy(loopback.ifr_name, "lo");
    loopback.ifr_flags = IFF_UP;
    if (ioctl(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), SIOCSIFFLAGS, &loopback) < 0)
        err(1, "cannot bring up loopback");
}

static int connect_to(pid_t client) {
    sockaddr_in address = { AF_INET, htons(8086), { htonl(INADDR_LOOPBACK) }, {} };
    for (int tries = 0; tries < 6000 && waitpid(client, nullptr, WNOHANG) == 0; tries++) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(fd, reinterpret_cast<sockaddr *>(&address), sizeof(address)) == 0)
            return fd;
        close(fd);
        usleep(10000);
    }
    errx(1, "the program did not listen");
}

static void receive(int fd, void *data, size_t size) {
    if (recv(fd, data, size, MSG_WAITALL) != static_cast<ssize_t>(size))
        errx(1, "the stream ended early");
}

static void shake_hands(int fd) {
    uint32_t version = tracy::ProtocolVersion;
    tracy::HandshakeStatus status;
    tracy::WelcomeMessage welcome;
    send(fd, tracy::HandshakeShibboleth, tracy::HandshakeShibbolethSize, 0);
    send(fd, &version, sizeof(version), 0);
    receive(fd, &status, sizeof(status));
    if (status != tracy::HandshakeWelcome)
        errx(1, "the client refused the connection");
    receive(fd, &welcome, sizeof(welcome));
}

/* The last frame holds one byte, which LZ4 stores as it is, after a token. */
static std::vector<Frame> receive_frames(int fd) {
    std::vector<Frame> frames;
    tracy::lz4sz_t size;
    do {
        receive(fd, &size, sizeof(size));
        receive(fd, frames.emplace_back(size).data(), size);
    } while (size != 2 || static_cast<QueueType>(frames.back()[1]) != QueueType::Terminate);
    return frames;
}

/* Items that carry text are followed by its length and its bytes. */
static size_t item_size(const char *item) {
    auto type = static_cast<QueueType>(*item);
    if (type >= QueueType::NUM_TYPES)
        errx(1, "the stream holds an unknown item");
    size_t size = tracy::QueueDataSize[static_cast<int>(type)];
    if (type < QueueType::StringData && type != QueueType::SingleStringData &&
        type != QueueType::SecondStringData)
        return size;
    uint16_t length;
    memcpy(&length, item + size, sizeof(length));
    return size + sizeof(length) + length;
}

static long count_events(const std::vector<Frame> &frames) {
    /* A frame may refer to those before it, so they are unpacked one after another in a ring. */
    static char ring[3 * tracy::TargetFrameSize];
    LZ4_streamDecode_t stream = {};
    long count = 0;
    char *at = ring;
    for (const Frame &frame : frames) {
        if (at - ring > 2 * tracy::TargetFrameSize)
            at = ring;
        int size =
            LZ4_decompress_safe_continue(&stream, frame.data(), at, frame.size(), tracy::TargetFrameSize);
        if (size < 0)
            errx(1, "a frame is damaged");
        for (const char *end = at + size; at < end; at += item_size(at))
            count += static_cast<QueueType>(*at) == QueueType::ZoneEnd ||
                     static_cast<QueueType>(*at) == QueueType::PlotDataInt;
    }
    return count;
}

int main(int argc, char **argv) {
    if (argc < 2)
        return 2;
    leave_the_network();
    setenv("TRACY_ONLY_LOCALHOST", "1", 1);
    setenv("TRACY_ONLY_IPV4", "1", 1);
    setenv("TRACY_NO_SYS_TRACE", "1", 1);
    pid_t client = fork();
    if (client == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
        execv(argv[1], argv + 1);
    if (client <= 0)
        err(1, "cannot run %s", argv[1]);

    int fd = connect_to(client), status;
    shake_hands(fd);
    std::vector<Frame> frames = receive_frames(fd);
    close(fd);
    if (waitpid(client, &status, 0) < 0 || status != 0)
        errx(1, "the program failed");
    printf("%ld\n", count_events(frames));
    return 0;
}
#endif
