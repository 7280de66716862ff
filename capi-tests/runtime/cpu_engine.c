/* The CPU engine holds host memory, and reorders join it to a GPU engine. */
#include "work.h"

static dnnl_stream_t cpu_stream(dnnl_engine_t cpu) {
    dnnl_stream_t stream;
    OK(dnnl_stream_create(&stream, cpu, dnnl_stream_default_flags));
    return stream;
}

TEST(its_memory_is_the_hosts) {
    dnnl_engine_t cpu = cpu_engine();
    float first[2] = {1, 2}, second[2] = {3, 4}, *mapped;
    dnnl_memory_t memory = host_memory(cpu, VECTOR(2), first);
    OK(dnnl_memory_map_data(memory, (void **)&mapped));
    CHECK(mapped == first && handle_of(memory) == first);
    OK(dnnl_memory_unmap_data(memory, mapped));
    OK(dnnl_memory_set_data_handle(memory, second));
    HOLDS(memory, 3, 4);

    dnnl_memory_t allocated = host_memory(cpu, VECTOR(2), DNNL_MEMORY_ALLOCATE);
    EQUAL((size_t)handle_of(allocated) % 64, 0);
    memcpy(handle_of(allocated), first, sizeof first);
    HOLDS(allocated, 1, 2);
}

TEST(reorders_go_to_and_from_each_storage) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    dnnl_engine_t cpu = cpu_engine();
    Desc host = DESC(dnnl_f32, dnnl_abc, 1, 3, 2);
    const struct {
        const char *why;
        Desc desc;
        size_t count;
        float stored[8];
    } rows[] = {
        {"a plain copy", host, 6, {1, 2, 3, 4, 5, 6}},
        {"another order", DESC(dnnl_f32, dnnl_acb, 1, 3, 2), 6, {1, 3, 5, 2, 4, 6}},
        {"another type", DESC(dnnl_bf16, dnnl_abc, 1, 3, 2), 6, {1, 2, 3, 4, 5, 6}},
        {"padding", DESC(dnnl_f32, dnnl_aBc4b, 1, 3, 2), 8, {1, 3, 5, 0, 2, 4, 6, 0}},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        dnnl_primitive_t up = new_primitive(reorder_pd(host, cpu, rows[i].desc, gpu.engine));
        dnnl_primitive_t down = new_primitive(reorder_pd(rows[i].desc, gpu.engine, host, cpu));
        FOR_EACH_STORAGE(storage, &gpu) {
            check_row("%s, on %s", rows[i].why, storage_names[storage]);
            float in[6] = {1, 2, 3, 4, 5, 6}, out[8] = {0};
            dnnl_memory_t device = new_memory(&gpu, rows[i].desc, storage);
            RUN(up, gpu.stream, SRC_DST(host_memory(cpu, host, in), device));
            check_values(__FILE__, __LINE__, device, rows[i].stored, rows[i].count);
            RUN(down, gpu.stream, SRC_DST(device, host_memory(cpu, host, out + 1)));
            HOLDS(host_memory(cpu, VECTOR(8), out), 0, 1, 2, 3, 4, 5, 6, 0);
        }
    }
}

TEST(a_reorder_to_the_host_can_add_to_what_is_there) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    dnnl_engine_t cpu = cpu_engine(), src_engine, dst_engine;
    dnnl_primitive_attr_t attr = new_attr();
    dnnl_post_ops_t post_ops;
    dnnl_primitive_desc_t pd;
    Desc desc = VECTOR(3);
    OK(dnnl_post_ops_create(&post_ops));
    OK(dnnl_post_ops_append_sum(post_ops, 1, 0, dnnl_data_type_undef));
    OK(dnnl_primitive_attr_set_post_ops(attr, post_ops));
    OK(dnnl_reorder_primitive_desc_create(&pd, desc, gpu.engine, desc, cpu, attr));
    OK(dnnl_primitive_desc_query(pd, dnnl_query_reorder_src_engine, 0, &src_engine));
    OK(dnnl_primitive_desc_query(pd, dnnl_query_reorder_dst_engine, 0, &dst_engine));
    CHECK(src_engine == gpu.engine && dst_engine == cpu);

    dnnl_memory_t src = new_memory(&gpu, desc, LIBRARY_BUFFER);
    dnnl_memory_t dst = host_memory(cpu, desc, (float[]){10, 20, 30});
    write_ramp(src, 1, 1);
    RUN(new_primitive(pd), gpu.stream, SRC_DST(src, dst));
    HOLDS(dst, 11, 22, 33);
}

TEST(an_execution_has_finished_when_it_returns) {
    Gpu host = {.engine = cpu_engine()};
    host.stream = cpu_stream(host.engine);
    FOR_EACH_WORKLOAD(workload) {
        Job job = new_job(&host, workload, LIBRARY_BUFFER);
        start(&job, host.stream);
        HOLDS_ONLY(job.dst, workload->result);
    }
}

TEST(in_place_and_strided_outputs_keep_their_gaps) {
    dnnl_engine_t cpu = cpu_engine();
    dnnl_memory_desc_t strided;
    OK(dnnl_memory_desc_create_with_strides(&strided, 2, (dnnl_dims_t){2, 2}, dnnl_f32,
                                            (dnnl_dims_t){3, 1}));
    float data[7] = {-1, 1, 2, -1, 3, 4, -1};
    dnnl_memory_t memory = host_memory(cpu, strided, data + 1);
    RUN(new_primitive(linear_pd(cpu, strided, 2)), cpu_stream(cpu), SRC_DST(memory, memory));
    HOLDS(host_memory(cpu, VECTOR(7), data), -1, 3, 5, -1, 7, 9, -1);
}

TEST(sgemm_runs_on_the_callers_pointers) {
    float a[] = {1, 2, NAN, 3, 4}, b[] = {5, 6, 7, 8}, c[] = {1, 1, -1, 1, 1};
    OK(dnnl_sgemm('N', 'T', 2, 2, 2, 2, a, 3, b, 2, 10, c, 3));
    HOLDS(host_memory(cpu_engine(), VECTOR(5), c), 44, 56, -1, 88, 116);
}

TEST(it_has_no_opencl_objects_to_lend) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    dnnl_engine_t cpu = cpu_engine();
    dnnl_stream_t stream;
    cl_mem buffer;
    REFUSED(IA, dnnl_ocl_interop_get_device(cpu, &gpu.device), "CPU");
    REFUSED(IA, dnnl_ocl_interop_engine_get_context(cpu, &gpu.context), "CPU");
    REFUSED(IA, dnnl_ocl_interop_stream_create(&stream, cpu, gpu.queue), "CPU");
    REFUSED(IA, dnnl_ocl_interop_stream_get_command_queue(cpu_stream(cpu), &gpu.queue), "CPU");
    REFUSED(IA, dnnl_ocl_interop_memory_get_mem_object(host_memory(cpu, VECTOR(1), &gpu), &buffer),
            "CPU|host|not an OpenCL buffer");
}
