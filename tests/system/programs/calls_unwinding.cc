// Leaves calls of the demo library by exceptions and by cancellation.
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <stdexcept>

#include "calls_demo.h"

namespace {

struct Farewell {
    const char *text;
    ~Farewell() {
        std::printf("%s %d\n", text, demo_add(1, 1));
    }
};

int fail(int) {
    Farewell farewell{ "thrower" };
    throw std::runtime_error("thrown");
}

int rethrow(int value) {
    try {
        return demo_call(fail, value);
    } catch (...) {
        throw;
    }
}

int fail_by_tail_call(int value) {
    return demo_call(fail, value);
}

int wait_for_cancellation(int) {
    pthread_cancel(pthread_self());
    return pause();
}

void *cancelled(void *) {
    Farewell farewell{ "thread" };
    demo_call(wait_for_cancellation, 0);
    return nullptr;
}

} // namespace

int main() {
    for (auto callback : { fail, rethrow, fail_by_tail_call })
        try {
            demo_jump(callback, 0);
        } catch (const std::exception &error) {
            std::puts(error.what());
        }

    pthread_t thread;
    void *result;
    pthread_create(&thread, nullptr, cancelled, nullptr);
    pthread_join(thread, &result);
    std::printf("%d\n", result == PTHREAD_CANCELED);
    return 3;
}
