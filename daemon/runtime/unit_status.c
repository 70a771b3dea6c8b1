#include "daemon/runtime/unit_status.h"

#include <glib.h>
#include <stdlib.h>
#include <sys/wait.h>

#define TIMEOUT_US (200 * G_TIME_SPAN_MILLISECOND)

static bool get_number(sd_bus *bus, const char *path, const char *property, char type, void *ret) {
    return sd_bus_get_property_trivial(bus, "org.freedesktop.systemd1", path,
                                       "org.freedesktop.systemd1.Service", property, NULL, type, ret) >= 0;
}

bool unit_wait_status(sd_bus *bus, const char *unit, pid_t pid, int *ret) {
    __attribute__((cleanup(sd_bus_close_unrefp))) sd_bus *own = NULL;
    g_autofree char *path = NULL;
    if ((!bus && sd_bus_open_system(&own) < 0) ||
        sd_bus_path_encode("/org/freedesktop/systemd1/unit", unit, &path) < 0)
        return false;
    bus = bus ?: own;
    sd_bus_set_method_call_timeout(bus, TIMEOUT_US);

    /*
     * The pid is read last. If it is still that process's, no restart has replaced the code and the status.
     */
    int32_t code, status;
    uint32_t main_pid;
    if (!get_number(bus, path, "ExecMainCode", 'i', &code) ||
        !get_number(bus, path, "ExecMainStatus", 'i', &status) ||
        !get_number(bus, path, "ExecMainPID", 'u', &main_pid) || main_pid != (uint32_t)pid || code == 0)
        return false;
    *ret = code == CLD_EXITED ? W_EXITCODE(status, 0) : status;
    return true;
}
