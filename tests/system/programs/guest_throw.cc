// Exceptions and thread-local destructors across scopes.
#include <stdexcept>
#include <thread>
#include <traced.h>

struct Cleaner {
    ~Cleaner() {
        TRACED_SCOPE("cleaner");
    }
};

static void descend(int depth) {
    TRACED_SCOPE("level");
    if (depth > 0)
        return descend(depth - 1);
    Cleaner cleaner;
    throw std::runtime_error("bottom");
}

int main() {
    std::thread([] { static thread_local Cleaner at_thread_exit; }).join();
    TRACED_SCOPE("main");
    try {
        descend(1);
    } catch (const std::runtime_error &) {
        TRACED_SCOPE("caught");
    }
}
