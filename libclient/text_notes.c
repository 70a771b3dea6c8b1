#include "libclient/text_notes.h"

#include "libclient/emit.h"

static bool write_text_note(unsigned note, const char *text) {
    Writer *writer = enter(&(Refusal){ REFUSAL_OFF });
    if (!writer)
        return false;
    size_t size = strnlen(text, NOTE_MAX_TEXT), n_words = words_for(size);
    uint64_t *at = reserve_untimed(writer, 1 + n_words);
    if (at) {
        at[n_words] = 0;
        at[0] = note_word(note, n_words);
        memcpy(at + 1, text, size);
        writer_commit(writer, at + 1 + n_words);
    }
    writer_release(writer);
    return at;
}

bool traced_warn(const char *text) {
    return write_text_note(NOTE_WARNING, text);
}

bool traced_name_thread(const char *name) {
    return write_text_note(NOTE_THREAD_NAME, name);
}
