/* What every C test shares: cases, checks and skips. The first failed check ends its case. */
#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>

#include "oneapi/dnnl/dnnl.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Defines a case. At the start of a line, it becomes a CTest test with a process of its own. */
#define TEST(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void) {                               \
        check_register(#name, name);                                                               \
    }                                                                                              \
    static void name(void)

#define FAIL(...) check_fail(__FILE__, __LINE__, __VA_ARGS__)

#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s", #condition))

/* The same with a message, as for printf. */
#define CHECKF(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))

/* Compares two integers. */
#define EQUAL(got, want) check_equal(__FILE__, __LINE__, #got, (long long)(got), (long long)(want))

/* Checks the status of a call of the library. */
#define STATUS(want, call) check_status(__FILE__, __LINE__, #call, (call), (want))
#define OK(call) STATUS(dnnl_success, call)

/* Names the table row being tried, as for printf. A failure prints it. */
void check_row(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Ends the case as skipped, saying what is missing. */
void check_skip(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

void check_register(const char *name, void (*body)(void));
void check_fail(const char *file, int line, const char *format, ...)
    __attribute__((noreturn, format(printf, 3, 4)));
void check_equal(const char *file, int line, const char *text, long long got, long long want);
void check_status(const char *file, int line, const char *text, dnnl_status_t got,
                  dnnl_status_t want);

#endif
