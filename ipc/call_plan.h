/*
 * The plan that tracedctl writes for the call tracer: which libraries to watch, and where each function keeps
 * the values to record. The program follows it without knowing any C type. Offsets count from the plan's
 * start, and texts end with a zero byte.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define CALL_PLAN_VARIABLE "TRACED_CALLS"
/* The plan of `record` lies beside its private daemon's socket. The daemon removes it, even if tracedctl is
 * killed. */
#define CALL_PLAN_PRIVATE_NAME "calls.plan"
#define CALL_PLAN_MAGIC UINT64_C(0x316e616c70636474) /* a new layout gets a new number */

#define CALL_MAX_KEPT_WORDS 12
#define CALL_MAX_STACK 64

/* Keys that the tracer adds. */
#define CALL_KEY_RESULT "result"
#define CALL_KEY_ERRNO "errno"
#define CALL_KEY_UNWOUND "left by"
#define CALL_KEY_CALLER "caller"
#define CALL_INDEX_MORE "[...]" /* ends the key of FORM_MORE */
/* The category of the keys whose values are taken when the function returns. */
#define CALL_CATEGORY_RETURN "return"
/*
 * Until a caller is looked up, its key's detail holds its offset in the file, and the file's size and time.
 */
#define CALL_DETAIL_CODE "code "

/* Where a word is when a function is entered. */
enum {
    PLACE_INTEGER = 0,
    PLACE_VECTOR = 8,
    PLACE_STACK = 16,
#ifdef __x86_64__
    N_INTEGER_PLACES = 6,
#else
    N_INTEGER_PLACES = 8,
#endif
    N_VECTOR_PLACES = 8,
};

/* Where a word is when the function returns. */
enum {
    PLACE_RESULT,
    PLACE_VECTOR_RESULT,
    PLACE_ERRNO,
    PLACE_KEPT,
};

typedef struct PlanList {
    uint32_t offset, length;
} PlanList;

typedef struct PlanWord {
    uint16_t place;
    uint8_t size; /* how many of its bytes count; 0 for no word */
    bool is_signed;
} PlanWord;

typedef enum PlanForm {
    FORM_INTEGER,
    FORM_BOOL,
    FORM_REAL,
    FORM_POINTER,
    FORM_STRING,
    FORM_BUFFER,
    FORM_MORE, /* stands for the elements of an array that are left out */
    FORM_FUNCTION,
} PlanForm;

typedef enum PlanCondition {
    WHEN_ALWAYS,
    WHEN_SUCCEEDED,
    WHEN_FAILED,
} PlanCondition;

/* One value to record. */
typedef struct PlanItem {
    PlanWord word;  /* if `indirect`, the place holds an address, and the size is that of an element */
    PlanWord count; /* of the array or the buffer */
    uint8_t form, condition;
    bool indirect;
    uint8_t index;
    uint32_t first_key, n_keys;
    uint32_t max_size; /* of a string or a buffer: a longer one is cut */
} PlanItem;

/* A key serves an item's values from `lowest` on. A long list of value names is spread over several keys. */
typedef struct PlanKey {
    int64_t lowest;
    uint32_t name, detail;
    uint64_t on_return; /* a bool, widened so that the struct has no padding */
} PlanKey;

typedef struct PlanFunction {
    uint32_t name, detail;
    uint32_t label;               /* what to record it as, if not its name */
    PlanList on_entry, on_return; /* PlanItem */
    PlanWord result;              /* if there is one, -1 tells of an error in errno */
    PlanWord supplied;            /* a pointer to an error code, which the tracer supplies if it is null */
    uint16_t kept[CALL_MAX_KEPT_WORDS];
    uint16_t n_kept;
    bool null_fails; /* as well as -1 */
    bool excluded;
} PlanFunction;

typedef struct PlanHeader {
    uint64_t magic;
    uint32_t size;
    uint32_t n_frames;  /* of the caller's stack, to record with each call */
    PlanList libraries; /* uint32_t: the offset of an absolute path or of a soname's start */
    PlanList functions; /* PlanFunction, by name */
    PlanList keys;      /* PlanKey */
} PlanHeader;

/* The prefix must end where a word ends, or "libc" would match libcurl too. A final '*' lifts that rule. */
static inline bool soname_starts_with(const char *soname, const char *start) {
    size_t length = strlen(start);
    if (length > 0 && start[length - 1] == '*')
        return strncmp(soname, start, length - 1) == 0;
    if (length == 0 || strncmp(soname, start, length) != 0)
        return false;
    char last = start[length - 1], next = soname[length];
    return last == '.' || last == '-' || last == '_' || !((unsigned)(next | 32) - 'a' < 26 || next == '+');
}
