/*
 * traced_coroutine.h: makes each C++20 coroutine of a promise type a task, so that its scopes may hold a
 * co_await.
 *
 *     struct promise_type : traced::promise<std::suspend_always, std::suspend_never> { ... };
 *
 * The two arguments are what initial_suspend() and final_suspend() return; the base class defines both. A
 * promise's own await_transform() or yield_value() passes its awaiter through traced_await().
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef TRACED_COROUTINE_H
#define TRACED_COROUTINE_H

#include <traced.h>

#if defined(__cplusplus) && defined(__cpp_impl_coroutine)
#include <coroutine>
#include <utility>

namespace traced {

/* This part does not depend on the promise's type. */
class coroutine_task {
  public:
    coroutine_task() = default;
    coroutine_task(const coroutine_task &) = delete;
    coroutine_task &operator=(const coroutine_task &) = delete;
    ~coroutine_task() {
        end();
    }

    void create(const char *name) noexcept {
        id = traced_new_id();
        traced_task_create(id, "coroutine", name);
    }

    void enter() noexcept {
        if (id && !std::exchange(is_running, true))
            traced_task_enter(id);
    }

    void leave() noexcept {
        if (std::exchange(is_running, false))
            traced_task_leave();
    }

    void end() noexcept {
        leave();
        if (id)
            traced_task_end(std::exchange(id, 0));
    }

  private:
    uint64_t id = 0;
    bool is_running = false;
};

/* This leaves the task while the coroutine is suspended in `Inner`, which may be a reference. */
template <class Inner> struct awaiter {
    /* A coroutine that is destroyed while it is suspended ends its scopes next, and they are the task's. */
    struct entering {
        coroutine_task &task;
        bool is_armed = false;
        ~entering() {
            if (is_armed)
                task.enter();
        }
    };

    Inner inner;
    entering own;

    bool await_ready() {
        return inner.await_ready();
    }

    /* The task is left first, since the inner call may resume the coroutine on another thread. */
    template <class Promise> auto await_suspend(std::coroutine_handle<Promise> handle) {
        own.is_armed = true;
        own.task.leave();
        return inner.await_suspend(handle);
    }

    decltype(auto) await_resume() {
        own.task.enter();
        return inner.await_resume();
    }
};

template <class Initial = std::suspend_never, class Final = std::suspend_never> class promise {
  public:
    /* The compiler calls this from the coroutine, so the default argument is the coroutine's name. */
    awaiter<Initial> initial_suspend(const char *name = __builtin_FUNCTION()) {
        task.create(name);
        return { Initial{}, { task } };
    }

    Final final_suspend() noexcept {
        task.end();
        return Final{};
    }

    /* The operand of a co_await lasts until the coroutine has resumed, so a reference to it is enough. */
    template <class Awaitable> auto await_transform(Awaitable &&awaitable) {
        using Inner = decltype(awaiter_of(std::forward<Awaitable>(awaitable)));
        return awaiter<Inner>{ awaiter_of(std::forward<Awaitable>(awaitable)), { task } };
    }

    template <class Awaiter> awaiter<Awaiter> traced_await(Awaiter &&inner) {
        return { std::forward<Awaiter>(inner), { task } };
    }

  private:
    template <class Awaitable> static decltype(auto) awaiter_of(Awaitable &&awaitable) {
        if constexpr (requires { std::forward<Awaitable>(awaitable).operator co_await(); })
            return std::forward<Awaitable>(awaitable).operator co_await();
        else if constexpr (requires { operator co_await(std::forward<Awaitable>(awaitable)); })
            return operator co_await(std::forward<Awaitable>(awaitable));
        else
            return static_cast<Awaitable &>(awaitable);
    }

    coroutine_task task;
};

} // namespace traced
#endif

#endif
