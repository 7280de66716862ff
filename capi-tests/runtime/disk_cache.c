/* Compiled kernels stay on disk. Whatever happens to the folder costs only time. */
#include <errno.h>
#include <limits.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spy.h"
#include "work.h"

static Spy *seen;
static int workload_count = CONVOLUTION + 1;

static void run_workloads(void) {
    start_spying();
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    for (int i = 0; i < workload_count; i++) check_workload(&gpu, &workloads[i]);
    if (seen) *seen = spy;
}

/* What the drivers saw of a new process. */
static Spy new_process(void) {
    seen = shared_memory(sizeof *seen);
    in_child(run_workloads);
    return *seen;
}

static const char *use_new_folder(void) {
    const char *folder = text("%s/not/yet/there", scratch_folder());
    setenv("ANYDNN_CACHE_DIR", folder, 1);
    return folder;
}

static struct stat status_of(const char *path) {
    struct stat status;
    EQUAL(stat(path, &status), 0);
    return status;
}

TEST(a_second_process_compiles_nothing) {
    const char *folder = use_new_folder();
    CHECK(new_process().sources > 0);
    EQUAL(new_process().sources, 0);
    CHECKF(!(status_of(folder).st_mode & 077), "other users can reach the cache");
}

TEST(it_is_on_by_default_and_off_when_the_setting_is_empty) {
    const char *home = scratch_folder();
    workload_count = 1;
    setenv("XDG_CACHE_HOME", home, 1);
    setenv("ANYDNN_CACHE_DIR", "", 1);
    CHECK(new_process().sources > 0);
    CHECK(access(text("%s/anydnn", home), F_OK) != 0);
    unsetenv("ANYDNN_CACHE_DIR");
    CHECK(new_process().sources > 0);
    CHECK(*files_under(text("%s/anydnn", home)));
    EQUAL(new_process().sources, 0);
    setenv("ANYDNN_CACHE_DIR", "", 1);
    CHECK(new_process().sources > 0);
}

TEST(another_driver_version_compiles_again) {
    use_new_folder();
    workload_count = 1;
    Spy cold = new_process();
    spy.driver_version = "0.1";
    Spy upgraded = new_process();
    EQUAL(upgraded.sources, cold.sources);
    EQUAL(upgraded.binaries, cold.binaries);
}

TEST(exact_division_is_asked_for_and_an_entry_built_without_it_is_not_served) {
    use_new_folder();
    workload_count = 1;
    spy.lacks_exact_division = true;
    Spy approximate = new_process();
    CHECK(approximate.sources > 0);
    EQUAL(approximate.exact_builds, 0);
    spy.lacks_exact_division = false;
    Spy exact = new_process();
    need_exact_division(first_device());
    EQUAL(exact.sources, approximate.sources);
    EQUAL(exact.exact_builds, exact.sources);
}

static void flip_byte(const char *path, long at) {
    FILE *file = fopen(path, "r+");
    fseek(file, at, SEEK_SET);
    int byte = fgetc(file);
    fseek(file, at, SEEK_SET);
    fputc(byte ^ 0x10, file);
    fclose(file);
}

static void flip_first(char **file) { flip_byte(*file, 0); }
static void flip_middle(char **file) { flip_byte(*file, status_of(*file).st_size / 2); }
static void cut(char **file) { EQUAL(truncate(*file, status_of(*file).st_size / 2), 0); }
static void empty(char **file) { EQUAL(truncate(*file, 0), 0); }

/* Over all the files, leaves each with the sound contents of another. */
static void swap_with_next(char **file) {
    if (!file[1]) return;
    char *aside = text("%s.aside", file[0]);
    CHECK(!rename(file[0], aside) && !rename(file[1], file[0]) && !rename(aside, file[1]));
}

TEST(damaged_and_stale_entries_are_rebuilt_and_never_reach_the_driver) {
    const struct {
        const char *why;
        void (*harm)(char **file);
    } rows[] = {
        {"another format", flip_first},
        {"a flipped bit", flip_middle},
        {"cut short", cut},
        {"emptied", empty},
        {"another kernel's", swap_with_next},
    };
    const char *folder = use_new_folder();
    Spy cold = new_process();
    for (size_t i = 0; i < COUNT(rows); i++) {
        check_row("%s", rows[i].why);
        for (char **file = files_under(folder); *file; file++) rows[i].harm(file);
        Spy harmed = new_process();
        EQUAL(harmed.sources, cold.sources);
        EQUAL(harmed.binaries, cold.binaries);
    }
    EQUAL(new_process().sources, 0);
}

/* Permissions do not stop root until it gives up its right to pass over them. */
static void obey_permissions(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct rights[2];
    EQUAL(syscall(SYS_capget, &header, rights), 0);
    rights[0].effective &= ~CAP_TO_MASK(CAP_DAC_OVERRIDE);
    EQUAL(syscall(SYS_capset, &header, rights), 0);
}

TEST(a_folder_that_cannot_be_written_costs_only_time) {
    const char *folder = use_new_folder();
    obey_permissions();
    workload_count = 1;
    new_process();

    EQUAL(chmod(folder, 0500), 0);
    EQUAL(new_process().sources, 0);
    workload_count = 2;
    CHECK(new_process().sources > 0);
    EQUAL(chmod(folder, 0700), 0);

    workload_count = 1;
    setenv("ANYDNN_CACHE_DIR", *files_under(folder), 1);
    CHECK(new_process().sources > 0);
}

TEST(a_folder_that_is_missing_costs_only_time) {
    const char *folder = scratch_folder(), *link = text("%s/link", folder);
    EQUAL(symlink(text("%s/no/such/folder", folder), link), 0);
    const char *const rows[] = {link, text("%s/%0300d", folder, 0)};
    workload_count = 1;
    for (size_t i = 0; i < COUNT(rows); i++) {
        setenv("ANYDNN_CACHE_DIR", rows[i], 1);
        CHECK(new_process().sources > 0);
    }

    /* One that is cleared away under a process comes back. */
    const char *cleared = use_new_folder();
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    check_workload(&gpu, &workloads[LINEAR]);
    for (char **file = files_under(cleared); *file; file++) EQUAL(remove(*file), 0);
    EQUAL(rmdir(cleared), 0);
    check_workload(&gpu, &workloads[CONVOLUTION]);
    CHECK(*files_under(cleared));
}

/* After this many bytes of an entry, the disk is full or the process is killed. */
static size_t room = SIZE_MAX;
static bool is_killed_then;

/* Takes the place of the C library's. */
ssize_t write(int file, const void *data, size_t size) {
    char link[40], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (room != SIZE_MAX && readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".anydnn-")) {
        if (!room && is_killed_then) raise(SIGKILL);
        if (!room) return errno = ENOSPC, -1;
        size = size < room ? size : room;
        room -= size;
    }
    return syscall(SYS_write, file, data, size);
}

TEST(a_full_disk_costs_only_time) {
    const char *folder = use_new_folder();
    workload_count = 1;
    for (room = 0; room <= 100; room += 100) {
        CHECK(new_process().sources > 0);
        CHECKF(!*files_under(folder), "a part of an entry is left");
    }
}

static void run_under_a_file_size_limit(void) {
    EQUAL(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, 1000}), 0);
    run_workloads();
}

TEST(a_limit_on_file_sizes_costs_only_time) {
    const char *platform = getenv("ANYDNN_TEST_PLATFORM");
    if (!platform || !strstr(platform, "Intel")) check_skip("this driver may write files itself");
    const char *folder = use_new_folder();
    workload_count = 1;
    in_child(run_under_a_file_size_limit);
    CHECK(!*files_under(folder));
}

/* Starts a process that is killed inside its first entry, or else runs to its end. */
static pid_t start_process(bool is_killed) {
    size_t at = draw(1000);
    pid_t child = fork();
    if (child) return child;
    if (is_killed) room = at, is_killed_then = true;
    run_workloads();
    exit(0);
}

static int wait_status(pid_t child) {
    int status;
    EQUAL(waitpid(child, &status, 0), child);
    return status;
}

TEST(a_process_that_is_killed_as_it_writes_leaves_no_entry) {
    const char *folder = use_new_folder();
    workload_count = 1;
    EQUAL(wait_status(start_process(true)), SIGKILL);
    for (char **file = files_under(folder); *file; file++) CHECK(strstr(*file, "-partial"));
    CHECK(new_process().sources > 0);
    EQUAL(new_process().sources, 0);
}

TEST(eight_processes_at_once_leave_it_sound_though_some_are_killed) {
    for (long round = 0; round < test_scale(); round++) {
        use_new_folder();
        workload_count = 1 + round % 2;
        pid_t children[8];
        for (int i = 0; i < 8; i++) children[i] = start_process(i >= 6);
        /* Two more die wherever they are. */
        for (int i = 4; i < 6; i++) usleep(draw(1000000)), kill(children[i], SIGKILL);
        for (int i = 0; i < 8; i++) {
            int status = wait_status(children[i]);
            CHECKF(status == 0 || (i >= 4 && status == SIGKILL), "child %d: status %#x", i, status);
        }
        EQUAL(new_process().sources, 0);
    }
}

TEST(old_entries_make_way_under_the_size_cap) {
    const char *folder = use_new_folder();
    workload_count = 1;
    spy.driver_version = "0.1";
    new_process();
    for (char **file = files_under(folder); *file; file++) EQUAL(truncate(*file, 8 << 20), 0);

    spy.driver_version = NULL;
    setenv("ANYDNN_CACHE_MB", "4", 1);
    new_process();
    off_t total = 0;
    for (char **file = files_under(folder); *file; file++) total += status_of(*file).st_size;
    CHECK(total <= 4 << 20);
    EQUAL(new_process().sources, 0);
}
