/* Coroutines whose scopes hold a co_await, and scopes that an exception leaves. */
#if defined(__cpp_impl_coroutine)
#include <stdexcept>
#include <thread>
#include <traced_coroutine.h>

struct Job {
    struct promise_type : traced::promise<std::suspend_never, std::suspend_always> {
        Job get_return_object() {
            return { std::coroutine_handle<promise_type>::from_promise(*this) };
        }
        auto yield_value(int) {
            return traced_await(std::suspend_always{});
        }
        void return_void() {
        }
        void unhandled_exception() {
        }
    };
    std::coroutine_handle<> handle;
};

struct Disk {
    std::suspend_always operator co_await() const {
        return {};
    }
};

Job load(int n);
Job load(int n) {
    TRACED_SCOPE("texture");
    TRACED_ARG("before", n);
    co_await Disk{};
    co_yield 0;
    TRACED_ARG("after", n);
    if (n == 2)
        throw std::runtime_error("damaged");
}

struct CleanUp {
    ~CleanUp() {
        TRACED_SCOPE("clean up");
    }
};

int main() {
    Job jobs[3];
    for (int n = 0; n < 3; n++) {
        TRACED_SCOPE("kick");
        jobs[n] = load(n);
    }
    std::thread([&] {
        TRACED_SCOPE("worker");
        for (int n : { 1, 2, 2, 1 })
            jobs[n].handle.resume();
        for (Job &job : jobs)
            job.handle.destroy();
    }).join();

    try {
        TRACED_SCOPE("thrower");
        CleanUp clean_up;
        throw 1;
    } catch (int) {
    }
}
#endif
