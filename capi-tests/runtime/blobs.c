/* Cache blobs carry compiled kernels to another process, and damaged ones never reach a driver. */
#include "spy.h"
#include "work.h"

typedef struct {
    size_t size;
    uint8_t data[16 << 20];
} Blob;

static struct {
    Blob engine_id, engine, ids[WORKLOAD_COUNT], primitives[WORKLOAD_COUNT];
} *saved;

static Blob *new_blob(void) { return calloc(1, sizeof(Blob)); }

static bool same(const Blob *a, const Blob *b) {
    return a->size == b->size && !memcmp(a->data, b->data, a->size);
}

#define FETCH(blob, getter, owner)                                                                 \
    (OK(getter(owner, &(blob)->size, NULL)),                                                       \
     CHECK((blob)->size > 0 && (blob)->size <= sizeof((blob)->data)),                              \
     OK(getter(owner, &(blob)->size, (blob)->data)))

static Blob *id_of(const_dnnl_primitive_desc_t pd, Blob *id) {
    dnnl_dim_t size;
    const uint8_t *data;
    OK(dnnl_primitive_desc_query(pd, dnnl_query_cache_blob_id_size_s64, 0, &size));
    OK(dnnl_primitive_desc_query(pd, dnnl_query_cache_blob_id, 0, &data));
    CHECK(size > 0);
    memcpy(id->data, data, id->size = size);
    return id;
}

static int saved_count;

static void save(void) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    FETCH(&saved->engine_id, dnnl_ocl_interop_engine_get_cache_blob_id, gpu.device);
    FETCH(&saved->engine, dnnl_ocl_interop_engine_get_cache_blob, gpu.engine);
    for (int i = 0; i < saved_count; i++) {
        dnnl_primitive_desc_t pd = workloads[i].describe(gpu.engine, NULL);
        id_of(pd, &saved->ids[i]);
        dnnl_primitive_t primitive = new_primitive(pd);
        FETCH(&saved->primitives[i], dnnl_primitive_get_cache_blob, primitive);
    }
}

/* Another process saves the first `count` workloads. This one then starts with no other cache. */
static void save_elsewhere(int count) {
    saved = shared_memory(sizeof *saved);
    saved_count = count;
    in_child(save);
    setenv("ANYDNN_CACHE_DIR", "", 1);
    start_spying();
}

TEST(another_process_loads_a_primitive_without_compiling) {
    save_elsewhere(WORKLOAD_COUNT);
    Gpu gpu = open_own_context(0);
    FOR_EACH_WORKLOAD(workload) {
        const Blob *blob = &saved->primitives[workload - workloads];
        dnnl_primitive_desc_t pd = workload->describe(gpu.engine, NULL);
        dnnl_primitive_t primitive;
        CHECK(same(id_of(pd, new_blob()), &saved->ids[workload - workloads]));
        spy.sources = 0;
        OK(dnnl_primitive_create_from_cache_blob(&primitive, pd, blob->size, blob->data));
        check_primitive(&gpu, primitive, workload->result);
        EQUAL(spy.sources, 0);
    }
    CHECK(spy.binaries > 0);
}

TEST(another_process_loads_an_engine) {
    save_elsewhere(0);
    cl_device_id device = first_device();
    cl_context context = new_context(device);
    dnnl_engine_t engine;
    Blob *id = new_blob();
    FETCH(id, dnnl_ocl_interop_engine_get_cache_blob_id, device);
    CHECK(same(id, &saved->engine_id));
    OK(dnnl_ocl_interop_engine_create_from_cache_blob(&engine, device, context, saved->engine.size,
                                                      saved->engine.data));
    Gpu gpu = with_stream(engine, dnnl_stream_in_order);
    CHECK(gpu.context == context);
    check_workload(&gpu, &workloads[LINEAR]);
}

TEST(an_id_covers_operation_attributes_and_implementation) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Desc desc = MATRIX(64, 64), wide = MATRIX(64, 128);
    dnnl_primitive_attr_t scaled = new_attr();
    OK(dnnl_primitive_attr_set_scales_mask(scaled, DNNL_ARG_SRC, 0));
    dnnl_primitive_desc_t pds[] = {
        matmul_pd(gpu.engine, desc, desc, desc, NULL),
        matmul_pd(gpu.engine, desc, desc, desc, NULL),
        matmul_pd(gpu.engine, desc, desc, desc, scaled),
        matmul_pd(gpu.engine, desc, wide, wide, NULL),
        softmax_pd(gpu.engine, desc, NULL),
    };
    CHECK(same(id_of(pds[0], new_blob()), id_of(pds[1], new_blob())));
    OK(dnnl_primitive_desc_next_impl(pds[1]));
    for (size_t i = 1; i < COUNT(pds); i++) {
        CHECKF(!same(id_of(pds[0], new_blob()), id_of(pds[i], new_blob())), "descriptor %zu", i);
    }
}

static Gpu target;
static dnnl_primitive_desc_t target_pd;

static dnnl_status_t load_primitive(const uint8_t *data, size_t size) {
    dnnl_primitive_t primitive;
    return dnnl_primitive_create_from_cache_blob(&primitive, target_pd, size, data);
}

static dnnl_status_t load_engine(const uint8_t *data, size_t size) {
    dnnl_engine_t engine;
    return dnnl_ocl_interop_engine_create_from_cache_blob(&engine, target.device, target.context,
                                                          size, data);
}

static void aim_at_linear(void) {
    target = open_gpu(dnnl_stream_in_order);
    target_pd = workloads[LINEAR].describe(target.engine, NULL);
    spy.binaries = 0;
}

static void check_damage_is_refused(dnnl_status_t (*load)(const uint8_t *, size_t), Blob *blob) {
    for (size_t at = 0; at < blob->size; at += at < 128 ? 1 : 1 + blob->size / 50) {
        check_row("byte %zu of %zu", at, blob->size);
        REFUSED(IA, load(blob->data, at), "blob");
        blob->data[at] ^= 0x10;
        REFUSED(IA, load(blob->data, blob->size), "blob");
        blob->data[at] ^= 0x10;
    }
    check_row("the end");
    REFUSED(IA, load(blob->data, blob->size - 1), "blob");
    REFUSED(IA, load(blob->data, blob->size + 1), "blob");
    REFUSED(IA, load(NULL, blob->size), "blob");
    EQUAL(spy.binaries, 0);
    OK(load(blob->data, blob->size));
}

TEST(damaged_or_foreign_blobs_are_refused) {
    save_elsewhere(CONVOLUTION + 1);
    aim_at_linear();
    Blob *linear = &saved->primitives[LINEAR], *convolution = &saved->primitives[CONVOLUTION];
    REFUSED(IA, load_primitive(convolution->data, convolution->size), "blob");
    REFUSED(IA, load_primitive(saved->engine.data, saved->engine.size), "blob");
    REFUSED(IA, load_engine(linear->data, linear->size), "blob");
    check_damage_is_refused(load_primitive, linear);
    spy.binaries = 0;
    check_damage_is_refused(load_engine, &saved->engine);
}

static void check_saved_blobs_are_foreign(void) {
    aim_at_linear();
    Blob *id = new_blob();
    FETCH(id, dnnl_ocl_interop_engine_get_cache_blob_id, target.device);
    CHECK(!same(id, &saved->engine_id));
    CHECK(!same(id_of(target_pd, id), &saved->ids[LINEAR]));
    REFUSED(IA, load_primitive(saved->primitives[LINEAR].data, saved->primitives[LINEAR].size),
            "blob");
    REFUSED(IA, load_engine(saved->engine.data, saved->engine.size), "blob");
    EQUAL(spy.binaries, 0);
}

TEST(another_driver_has_other_ids_and_refuses_the_blobs) {
    save_elsewhere(LINEAR + 1);
    spy.driver_version = "0.1";
    check_saved_blobs_are_foreign();
}

TEST(other_build_options_have_other_ids_and_refuse_the_blobs) {
    save_elsewhere(LINEAR + 1);
    need_exact_division(first_device());
    spy.lacks_exact_division = true;
    check_saved_blobs_are_foreign();
}

TEST(getters_refuse_a_buffer_of_the_wrong_size) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    dnnl_primitive_t primitive = new_primitive(workloads[LINEAR].describe(gpu.engine, NULL));
    Blob *blob = new_blob();
#define CHECK_OFF_BY(change, getter, owner)                                                        \
    (FETCH(blob, getter, owner), blob->size += change,                                             \
     REFUSED(IA, getter(owner, &blob->size, blob->data), "size|bytes"))
    for (int change = -1; change <= 1; change += 2) {
        CHECK_OFF_BY(change, dnnl_ocl_interop_engine_get_cache_blob_id, gpu.device);
        CHECK_OFF_BY(change, dnnl_ocl_interop_engine_get_cache_blob, gpu.engine);
    }
    CHECK_OFF_BY(-1, dnnl_primitive_get_cache_blob, primitive);
}
