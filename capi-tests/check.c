/* `PROGRAM CASE` runs that case. `PROGRAM` runs them all, each in a process of its own. */
#include "check.h"

#include <stdarg.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SKIPPED = 77 };

/* Weak, since some programs run on upstream oneDNN too, or load the library themselves. */
const char *anydnn_last_error(void) __attribute__((weak));

static struct {
    const char *name;
    void (*body)(void);
} cases[256];
static size_t case_count;
static _Thread_local char row[256];

#define PRINT_ARGUMENTS(stream, format)                                                            \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        vfprintf(stream, format, arguments);                                                       \
        va_end(arguments);                                                                         \
        fputc('\n', stream);                                                                       \
    } while (0)

/* Runs no exit handlers, which may crash or hang in a driver that still has work. */
__attribute__((noreturn)) static void leave(int status) {
    fflush(NULL);
    _exit(status);
}

void check_register(const char *name, void (*body)(void)) {
    CHECK(case_count < COUNT(cases));
    cases[case_count].name = name;
    cases[case_count++].body = body;
}

void check_row(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(row, sizeof row, format, arguments);
    va_end(arguments);
}

void check_skip(const char *format, ...) {
    fputs("skipped: ", stdout);
    PRINT_ARGUMENTS(stdout, format);
    leave(SKIPPED);
}

void check_fail(const char *file, int line, const char *format, ...) {
    fprintf(stderr, "%s:%d: failed: ", file, line);
    PRINT_ARGUMENTS(stderr, format);
    if (*row) fprintf(stderr, "  in row: %s\n", row);
    const char *error = anydnn_last_error ? anydnn_last_error() : NULL;
    if (error && *error) fprintf(stderr, "  last error: %s\n", error);
    leave(1);
}

void check_equal(const char *file, int line, const char *text, long long got, long long want) {
    if (got != want) check_fail(file, line, "%s is %lld, not %lld", text, got, want);
}

void check_status(const char *file, int line, const char *text, dnnl_status_t got,
                  dnnl_status_t want) {
    if (got != want) check_fail(file, line, "%s gave status %d, not %d", text, got, want);
}

/* Weak, so that a program may bring a main of its own and use only the checks. */
__attribute__((weak)) int main(int argc, char **argv) {
    int ran = 0, failed = 0;
    for (size_t i = 0; i < case_count; i++) {
        if (argc > 1 && strcmp(argv[1], cases[i].name) != 0) continue;
        pid_t child = argc > 1 ? 0 : fork();
        if (child == 0) {
            cases[i].body();
            return 0;
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child);
        int skipped = WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED;
        printf("%s %s\n", skipped ? "skipped" : status ? "FAILED " : "passed ", cases[i].name);
        fflush(stdout);
        failed += status && !skipped;
        ran++;
    }
    CHECKF(ran, "there is no such case");
    return failed > 0;
}
