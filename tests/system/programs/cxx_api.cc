// What only C++ can do with traced.h.
#include <atomic>
#include <string>
#include <traced.h>

namespace db {
enum class Mode {
    read = 3
};

template <class T> struct Pool {
    static const char *get(const std::string &name) {
        TRACED_FUNCTION();
        std::atomic<int> waiting(5);
        TRACED_ARG("name", name);
        TRACED_ARG("mode", Mode::read);
        TRACED_ARG("small", static_cast<short>(-1));
        TRACED_ARG("ratio", 0.5F);
        TRACED_ARG("none", nullptr);
        TRACED_COUNTER_SET("waiting", waiting);
        return "";
    }
};
} // namespace db

int main() {
    [](int) { TRACED_FUNCTION(); }(0); // NOLINT(bugprone-lambda-function-name): that name is what is tested
    return *db::Pool<int>::get("users");
}
