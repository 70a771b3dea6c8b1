// Throws, catches and rethrows under -finstrument-functions.
#include <cstdio>

#define APART __attribute__((noinline))

namespace shop {
struct Cart {
    APART static void add(int n) {
        if (n > 0)
            throw n;
    }
    APART static void add(const char *name) {
        std::puts(name);
    }
};

template <class T> APART T pass_on(T n) {
    try {
        Cart::add(n);
    } catch (int) {
        Cart::add("rethrowing");
        throw;
    }
    return n;
}
} // namespace shop

int main() {
    for (int i = 0; i < 3; i++) {
        try {
            shop::pass_on(i);
        } catch (int n) {
            std::printf("caught %d\n", n);
        }
    }
    shop::Cart::add("done");
    return 3;
}
