/* transcript PART ours|upstream */
#include <string.h>

#include "oneapi/dnnl/dnnl_debug.h"
#include "transcript.h"

int succeeded(const char *call, dnnl_status_t status) {
    printf("%s -> %d\n", call, status);
    return status == dnnl_success;
}

int draw(int count) {
    static uint64_t state = 20;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (int)((state >> 33) % (uint64_t)count);
}

void print_dims(const char *name, const dnnl_dim_t *dims, int count) {
    printf(" %s[", name);
    for (int d = 0; d < count; d++) printf(" %" PRId64, dims[d]);
    printf(" ]");
}

/* Prints each value that has a name. `skip` leaves out upstream's private values. */
#define NAMES(function, skip)                                                                      \
    do {                                                                                           \
        const char *unknown = function(-1);                                                        \
        printf(#function ": %s\n", unknown);                                                       \
        for (int v = 0; v < 0x30010; v++)                                                          \
            if (!(skip) && strcmp(function(v), unknown)) printf("%d %s\n", v, function(v));        \
    } while (0)

static void run_names(void) {
    NAMES(dnnl_status2str, v > 99);
    NAMES(dnnl_dt2str, v == dnnl_f4_e3m0 || (v > 99 && v != dnnl_data_type_max));
    NAMES(dnnl_fpmath_mode2str, v > 99);
    NAMES(dnnl_accumulation_mode2str, v > 99);
    NAMES(dnnl_engine_kind2str, v > 99);
    // The released library is built without the grouped encoding, which is 4.
    NAMES(dnnl_sparse_encoding2str, v == 4 || v > 99);
    NAMES(dnnl_fmt_tag2str, v > 999);
    NAMES(dnnl_prop_kind2str, v > 999);
    NAMES(dnnl_prim_kind2str, v > 99 && v != dnnl_primitive_kind_max);
    NAMES(dnnl_alg_kind2str, v == 0x1002);
    NAMES(dnnl_rnn_flags2str, v > 99);
    NAMES(dnnl_rnn_direction2str, v > 99);
    NAMES(dnnl_scratchpad_mode2str, v > 99);
    NAMES(dnnl_rounding_mode2str, v > 99);
    NAMES(dnnl_quantization_mode2str, v > 99);
    NAMES(dnnl_cpu_isa2str, 0);
    NAMES(dnnl_cpu_isa_hints2str, v > 99);
    NAMES(dnnl_runtime2str, v > 9999);
    NAMES(dnnl_fmt_kind2str, v == dnnl_format_kind_opaque || v == dnnl_format_kind_host_scalar
                                 || (v > 99 && v != dnnl_format_kind_max));
    for (int type = 0; type <= dnnl_s64 + 1; type++)
        if (type != dnnl_f4_e3m0) printf("type %d: %zu bytes\n", type, dnnl_data_type_size(type));
    const dnnl_version_t *version = dnnl_version();
    printf("version %d.%d.%d\n", version->major, version->minor, version->patch);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } parts[] = {{"names", run_names},   {"tags", run_tags}, {"views", run_views},
                 {"sparse", run_sparse}, {"attr", run_attr}, {"post_ops", run_post_ops}};
    const char *loaded = strncmp(dnnl_version()->hash, "anydnn", 6) ? "upstream" : "ours";
    for (size_t i = 0; argc == 3 && i < sizeof parts / sizeof *parts; i++) {
        if (strcmp(argv[1], parts[i].name) || strcmp(argv[2], loaded)) continue;
        parts[i].run();
        return 0;
    }
    fprintf(stderr, "no such part, or the wrong library: the one loaded is %s\n", loaded);
    return 1;
}
