/* Compiled kernels stay on disk. Whatever happens to the folder costs only time. */
#include <linux/capability.h>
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

TEST(processes_that_start_together_leave_it_sound) {
    use_new_folder();
    workload_count = 1;
    for (int i = 0; i < 4; i++) {
        if (fork() == 0) run_workloads(), exit(0);
    }
    for (int i = 0, status; i < 4; i++) CHECK(wait(&status) > 0 && status == 0);
    EQUAL(new_process().sources, 0);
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
