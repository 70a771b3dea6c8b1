#include "daemon/lib/base/text_file.h"

#include <errno.h>
#include <fcntl.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/base/units.h"

#define BYTE_ORDER_MARK "\uFEFF"
#define NO_BREAK_SPACE "\u00A0"

/* This works in place, since no replacement is longer than what it replaces. */
static char *make_plain(char *text) {
    const char *from = text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    char *to = text;
    for (; *from; from++) {
        if (from[0] == NO_BREAK_SPACE[0] && from[1] == NO_BREAK_SPACE[1]) {
            *to++ = ' ';
            from++;
        } else if (from[0] != '\r') {
            *to++ = *from;
        } else if (from[1] != '\n') {
            *to++ = '\n';
        }
    }
    *to = '\0';
    return text;
}

char *text_file_read(const char *path, size_t max_size, const char *remedy, GError **error) {
    g_auto(Descriptor) fd = open(path, O_RDONLY | O_CLOEXEC);
    g_autofree char *text = g_malloc(max_size + 2);
    size_t size = 0;
    ssize_t n = -1;
    while (fd >= 0 && (n = read(fd, text + size, max_size + 1 - size)) > 0)
        size += n;
    text[size] = '\0';
    if (n < 0)
        fail_errno(error, errno, "cannot read %s", path);
    else if (strlen(text) < size)
        fail(error, "%s: the file is not UTF-8 text, but binary or UTF-16; save it as UTF-8", path);
    else if (size > max_size)
        fail(error, "%s is larger than %s; %s", path, format_size(max_size).text, remedy);
    else
        return make_plain(g_steal_pointer(&text));
    return NULL;
}
