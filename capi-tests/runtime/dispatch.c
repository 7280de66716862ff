/* ONEDNN_VERBOSE=dispatch tells how a kernel was chosen, and ANYDNN_KERNEL changes the choice. */
#include <string.h>

#include "spy.h"
#include "work.h"

/* Of the first decision for LONG_SUM. The device's GEMM kernel offers it many tiles and splits. */
#define FIRST "^onednn_verbose,v1,primitive,create:dispatch,matmul,33x8192:8192x40,1,"
#define CYCLES " at [0-9]+ cycles$"

typedef struct {
    size_t size;
    uint8_t data[16 << 20];
} Blob;

static struct {
    int sources;
    Blob blob;
} *seen;

static dnnl_primitive_desc_t long_sum(const Gpu *gpu) {
    return workloads[LONG_SUM].describe(gpu->engine, NULL);
}

static void plan(void) {
    start_spying();
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    printf("implementation %s\n", implementation(long_sum(&gpu)));
}

/* The setting is read once, so each value takes a process. */
static const char *with_kernel(const char *kernel, void (*body)(void)) {
    setenv("ANYDNN_KERNEL", kernel, 1);
    return in_child(body).out;
}

/* The candidate of the `index`th line that matches, or NULL. */
static const char *candidate(const char *out, const char *pattern, int index) {
    char *rest = strdup(out);
    for (char *line; (line = strsep(&rest, "\n"));) {
        if (!count_lines(line, text(FIRST "%s" CYCLES, pattern)) || index-- > 0) continue;
        *strrchr(line, ',') = 0;
        return strrchr(line, ',') + 1;
    }
    return NULL;
}

static const char *chosen(const char *out) {
    LINES(1, out, FIRST "[^,]+,chosen" CYCLES);
    return candidate(out, "[^,]+,chosen", 0);
}

static const char *list_all(void) {
    setenv("ONEDNN_VERBOSE", "dispatch,debuginfo=1", 1);
    return with_kernel("", plan);
}

static void check_choice(const char *kernel, const char *want) {
    const char *out = with_kernel(kernel, plan);
    CHECKF(!strcmp(chosen(out), want), "'%s' chose %s, not %s", kernel, chosen(out), want);
    MENTIONS(out, text("^implementation ocl:(.*\\+)?%s(\\+|$)", want));
}

static double cycles_of(const char *out, const char *name) {
    const char *line = strstr(out, text(",1,%s,", name));
    CHECK(line);
    return atof(strstr(line, " at ") + 4);
}

TEST(the_lines_show_the_choice_the_offers_and_why_kernels_declined) {
    LINES(0, with_kernel("", plan), "dispatch");
    setenv("ONEDNN_VERBOSE", "dispatch", 1);
    const char *out = with_kernel("", plan);
    MENTIONS(out, text("^implementation ocl:(.*\\+)?%s(\\+|$)", chosen(out)));
    MENTIONS(out, FIRST "tiled(:cpu)?,declined: the device is (not )?a GPU$");
    MENTIONS(out, FIRST "small_m:mma,declined: .+");
    /* No other kernel takes 33 rows of f32. */
    LINES(2, out, FIRST "tiled:[^,]+,offered" CYCLES);
    LINES(1, out, FIRST "tiled(:cpu)?,offered [0-9]+ more from [0-9]+ cycles$");

    const char *all = list_all();
    LINES(0, all, "more from");
    const int offers = count_lines(all, FIRST "[^,]+,offered" CYCLES);
    LINES(1, out, text(FIRST "[^,]+,offered %d more", offers - 2));
    const char *other;
    for (int i = 0; (other = candidate(all, "[^,]+,offered", i)); i++) {
        CHECKF(cycles_of(all, chosen(out)) <= cycles_of(all, other), "%s is cheaper", other);
    }
}

TEST(a_filter_hides_the_lines_of_other_primitives) {
    setenv("ONEDNN_VERBOSE", "dispatch,filter=conv", 1);
    LINES(0, with_kernel("", plan), "dispatch");
    setenv("ONEDNN_VERBOSE", "dispatch,filter=matmul", 1);
    MENTIONS(with_kernel("", plan), FIRST);
}

TEST(the_first_name_that_matches_is_chosen) {
    const char *all = list_all();
    const char *a = candidate(all, "[^,]+,offered", 3), *b = candidate(all, "[^,/]+,offered", 4);
    CHECK(a && b && strcmp(a, b));
    check_choice(a, a);
    check_choice(text("%s,%s", b, a), b);
    check_choice(text("no_such_kernel, %s ,%s", a, b), a);
}

TEST(a_name_that_matches_nothing_changes_nothing) {
    const char *all = list_all();
    /* The last two are an end of every name, and a kernel that declines. */
    const char *const names[] = {"no_such_kernel", ",", "tiled:0x0", "iled", "small_m:mma"};
    for (size_t i = 0; i < COUNT(names); i++) {
        CHECKF(!strcmp(with_kernel(names[i], plan), all), "%s changed the lines", names[i]);
    }
}

TEST(a_whole_name_beats_a_cheaper_one_that_it_begins) {
    const char *all = list_all(), *whole;
    for (int i = 0; (whole = candidate(all, "[^,/]+,offered", i)); i++) {
        /* Offers are listed from the cheapest. */
        const char *split = candidate(all, text("%s/[0-9]+,(chosen|offered)", whole), 0);
        if (!split || cycles_of(all, split) >= cycles_of(all, whole)) continue;
        check_choice(whole, whole);
        check_choice(text("%s/", whole), split);
        return;
    }
    check_skip("no tile is cheaper with K split, as on a device of one compute unit");
}

static void run_and_save(void) {
    start_spying();
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    dnnl_primitive_t primitive = new_primitive(long_sum(&gpu));
    OK(dnnl_primitive_get_cache_blob(primitive, &seen->blob.size, NULL));
    CHECK(seen->blob.size <= sizeof seen->blob.data);
    OK(dnnl_primitive_get_cache_blob(primitive, &seen->blob.size, seen->blob.data));
    check_primitive(&gpu, primitive, workloads[LONG_SUM].result);
    seen->sources = spy.sources;
}

static void load(void) {
    start_spying();
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    dnnl_primitive_desc_t pd = long_sum(&gpu);
    dnnl_primitive_t primitive;
    spy.sources = 0;
    OK(dnnl_primitive_create_from_cache_blob(&primitive, pd, seen->blob.size, seen->blob.data));
    check_primitive(&gpu, primitive, workloads[LONG_SUM].result);
    EQUAL(spy.sources, 0);
}

static void fail_to_load(void) {
    start_spying();
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    dnnl_primitive_desc_t pd = long_sum(&gpu);
    dnnl_primitive_t primitive;
    spy.binaries = 0;
    REFUSED(IA,
            dnnl_primitive_create_from_cache_blob(&primitive, pd, seen->blob.size, seen->blob.data),
            "blob was made for another");
    EQUAL(spy.binaries, 0);
}

/* Two tiles, neither of them the cheapest candidate. */
static const char *one, *another;

static void find_two_tiles(void) {
    /* A CPU's tiles all have one kernel. */
    spy.fake_gpus = ~0u;
    const char *all = list_all();
    one = candidate(all, "[^,/]+,offered", 0), another = candidate(all, "[^,/]+,offered", 1);
    CHECK(one && another);
    seen = shared_memory(sizeof *seen);
    setenv("ONEDNN_VERBOSE", "profile_exec", 1);
}

TEST(a_blob_serves_only_the_candidate_that_it_was_made_for) {
    find_two_tiles();
    setenv("ANYDNN_CACHE_DIR", "", 1);
    with_kernel(one, run_and_save);
    with_kernel(another, fail_to_load);
    with_kernel("", fail_to_load);
    /* The choice decides, not the setting's text. */
    MENTIONS(with_kernel(text("no_such_kernel,%s", one), load), text(",exec,.*,ocl:%s,", one));
}

TEST(a_disk_entry_serves_only_the_candidate_that_it_was_made_for) {
    find_two_tiles();
    setenv("ANYDNN_CACHE_DIR", scratch_folder(), 1);
    for (int round = 0; round < 4; round++) {
        const char *name = round % 2 ? another : one;
        check_row("round %d, with %s", round, name);
        MENTIONS(with_kernel(name, run_and_save), text(",exec,.*,ocl:%s,", name));
        EQUAL(seen->sources > 0, round < 2);
    }
}
