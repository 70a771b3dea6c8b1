#include "daemon/lib/import/perfetto/annotations.h"

#include "daemon/lib/capture/chunk.h"

#define MAX_DEPTH 16
#define MAX_KEY_SIZE 1024

/* These are the field numbers of DebugAnnotation. */
enum {
    ANNOTATION_NAME_ID = 1,
    ANNOTATION_BOOL,
    ANNOTATION_UINT,
    ANNOTATION_INT,
    ANNOTATION_DOUBLE,
    ANNOTATION_STRING,
    ANNOTATION_POINTER,
    ANNOTATION_JSON = 9,
    ANNOTATION_NAME,
    ANNOTATION_ENTRY,
    ANNOTATION_ELEMENT,
    ANNOTATION_STRING_ID = 17,
};

/* The chunk writer cuts a value that is one byte too long, and marks the cut. */
static Value text_value(ValueType type, const void *bytes, size_t size) {
    return (Value){ type, MIN(size, CHUNK_MAX_BYTES + 1), .bytes = bytes ?: "" };
}

static bool read_value(const PacketSequence *sequence, const WireField *field, Value *ret) {
    static const ValueType types[] = { [ANNOTATION_UINT] = VALUE_UINT,
                                       [ANNOTATION_INT] = VALUE_INT,
                                       [ANNOTATION_DOUBLE] = VALUE_DOUBLE,
                                       [ANNOTATION_POINTER] = VALUE_POINTER };
    const char *text =
        field->number == ANNOTATION_STRING_ID ? sequence_text(sequence, INTERNED_VALUE, field->value) : NULL;
    if (text)
        *ret = text_value(VALUE_STRING, text, strlen(text));
    else if (field->number == ANNOTATION_STRING || field->number == ANNOTATION_JSON)
        *ret = text_value(field->number == ANNOTATION_JSON ? VALUE_JSON : VALUE_STRING, field->bytes.at,
                          message_size(field->bytes));
    else if (field->number <= ANNOTATION_POINTER)
        *ret = (Value){ types[field->number],
                        .natural = field->number == ANNOTATION_BOOL ? field->value != 0 : field->value };
    else
        return false;
    return true;
}

static char *read_key(const PacketSequence *sequence, WireMessage annotation, const char *outer) {
    const char *interned =
        sequence_text(sequence, INTERNED_KEY, message_find(annotation, ANNOTATION_NAME_ID).value);
    g_autofree char *own = interned ? NULL : message_text(message_find(annotation, ANNOTATION_NAME).bytes);
    const char *name = interned ?: own;
    return g_strconcat(outer, *outer && *name ? "." : "", name, NULL);
}

static void pack(PerfettoImport *import, const PacketSequence *sequence, WireMessage annotation,
                 const char *outer, unsigned depth) {
    g_autofree char *key = read_key(sequence, annotation, outer);
    bool may_nest = depth < MAX_DEPTH && strlen(key) < MAX_KEY_SIZE;
    for (WireField field; message_next(&annotation, &field);) {
        Value value;
        if (field.number == ANNOTATION_NAME_ID || field.number == ANNOTATION_NAME)
            continue;
        if ((field.number == ANNOTATION_ENTRY || field.number == ANNOTATION_ELEMENT) && may_nest)
            pack(import, sequence, field.bytes, key, depth + 1);
        else if (read_value(sequence, &field, &value))
            args_pack(import->args, perfetto_site(import, PB__SITE__KIND__ARG, key, ""), &value);
        else
            import_count(import->writer, "arguments that are protobuf messages or nested too deeply, skipped",
                         import->offset);
    }
}

void perfetto_pack_annotation(PerfettoImport *import, const PacketSequence *sequence,
                              WireMessage annotation) {
    pack(import, sequence, annotation, "", 0);
}
