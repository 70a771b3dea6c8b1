/* Text files as people save them: with any line ends, a byte order mark,
 * or no-break spaces from a web page. */
#pragma once

#include "daemon/lib/base/error.h"

/*
 * Returns the file's text with "\n" for every line end and with plain spaces. The bytes need not be UTF-8, as
 * a comment may hold anything. A file of more than `max_size` bytes is refused, and the message ends in
 * `remedy`.
 */
char *text_file_read(const char *path, size_t max_size, const char *remedy, GError **error);
