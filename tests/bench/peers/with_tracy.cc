/* Run this only through tracy_sink: Tracy's client listens on every interface, and broadcasts. */
#if __has_include(<tracy/Tracy.hpp>)
#include <filesystem>
#include <fstream>
#include <string>
#include <tracy/Tracy.hpp>
#include <unistd.h>

static inline void emit_scope() {
    ZoneScopedN("empty");
}

static inline void emit_with_arguments(long id, const char *text) {
    ZoneScopedN("request");
    ZoneValue(id);
    ZoneText(text, strlen(text));
}

static inline void emit_named(const char *name) {
    ZoneScoped;
    ZoneName(name, strlen(name));
}

static inline void emit_counter(int64_t value) {
    TracyPlot("level", value);
}

static int count_running_threads() {
    int count = 0;
    for (const auto &task : std::filesystem::directory_iterator("/proc/self/task")) {
        std::string status;
        std::getline(std::ifstream(task.path() / "stat"), status);
        count += status.find(") R ") != std::string::npos;
    }
    return count;
}

/* One of Tracy's threads starts by loading symbols, which is no cost of an event. */
static void await_start() {
    while (!TracyIsConnected || count_running_threads() > 1)
        usleep(10000);
}

/* Not by shutting Tracy down, which spins. */
static void await_sender() {
    while (tracy::GetToken()->size_approx() > 0)
        usleep(10000);
}

#define BEFORE await_start
#define FLUSH await_sender
#include "driver.h"
#endif
