/* Asks a stand-in for systemd, over a socket pair, how a service ended. */
#include "tests/unit/support/testing.h"

#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/runtime/unit_status.h"

typedef struct Service {
    uint32_t pid;
    int32_t code, status;
    int fd;
} Service;

static const sd_bus_vtable properties[] = {
    SD_BUS_VTABLE_START(0),
    SD_BUS_PROPERTY("ExecMainPID", "u", NULL, offsetof(Service, pid), 0),
    SD_BUS_PROPERTY("ExecMainCode", "i", NULL, offsetof(Service, code), 0),
    SD_BUS_PROPERTY("ExecMainStatus", "i", NULL, offsetof(Service, status), 0),
    SD_BUS_VTABLE_END,
};

static sd_bus *bus_on(int fd) {
    sd_bus *bus = NULL;
    sd_bus_new(&bus);
    sd_bus_set_fd(bus, fd, fd);
    return bus;
}

static void *serve(void *context) {
    Service *service = context;
    sd_bus *bus = bus_on(service->fd);
    sd_bus_set_server(bus, true, (sd_id128_t){ .qwords = { 1, 1 } });
    sd_bus_add_object_vtable(bus, NULL, "/org/freedesktop/systemd1/unit/web_2eservice",
                             "org.freedesktop.systemd1.Service", properties, service);
    sd_bus_start(bus);
    for (int busy; (busy = sd_bus_process(bus, NULL)) >= 0 && (busy || sd_bus_wait(bus, UINT64_MAX) >= 0);) {
    }
    sd_bus_close_unref(bus);
    return NULL;
}

/* -1 for no answer. */
static int ask(Service service, const char *unit, pid_t pid) {
    int fds[2], status = -1;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    service.fd = fds[0];
    pthread_t thread;
    pthread_create(&thread, NULL, serve, &service);
    sd_bus *bus = bus_on(fds[1]);
    sd_bus_start(bus);
    bool is_known = unit_wait_status(bus, unit, pid, &status);
    sd_bus_close_unref(bus);
    pthread_join(thread, NULL);
    return is_known ? status : -1;
}

TEST(test_endings) {
    assert_int_equal(ask((Service){ 7, CLD_EXITED, 3 }, "web.service", 7), W_EXITCODE(3, 0));
    assert_int_equal(ask((Service){ 7, CLD_DUMPED, SIGABRT }, "web.service", 7), W_EXITCODE(0, SIGABRT));
}

TEST(test_what_is_not_known) {
    assert_int_equal(ask((Service){ 7, 0, 0 }, "web.service", 7), -1);
    assert_int_equal(ask((Service){ 8, CLD_KILLED, SIGKILL }, "web.service", 7), -1);
    assert_int_equal(ask((Service){ 7, CLD_KILLED, SIGKILL }, "other.service", 7), -1);
}

int main(void) {
    const struct CMUnitTest tests[] = { cmocka_unit_test(test_endings),
                                        cmocka_unit_test(test_what_is_not_known) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
