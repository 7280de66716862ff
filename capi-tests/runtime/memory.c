/* Memory objects over each kind of storage. */
#include "work.h"

TEST(each_storage_has_its_kind_and_maps_both_ways) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Desc desc = MATRIX(3, 37);
    FOR_EACH_STORAGE(storage, &gpu) {
        dnnl_memory_t memory = new_memory(&gpu, desc, storage);
        dnnl_ocl_interop_memory_kind_t kind;
        Desc own;
        OK(dnnl_ocl_interop_memory_get_memory_kind(memory, &kind));
        EQUAL(kind, storage < LIBRARY_USM ? dnnl_ocl_interop_buffer : dnnl_ocl_interop_usm);
        OK(dnnl_memory_get_memory_desc(memory, &own));
        CHECK(dnnl_memory_desc_equal(own, desc));

        /* What is written through a map is in the storage itself, and the other way round. */
        float last = 0, first = -1;
        char *handle = handle_of(memory);
        write_ramp(memory, 0, 1);
        if (kind == dnnl_ocl_interop_buffer) {
            cl_mem buffer;
            OK(dnnl_ocl_interop_memory_get_mem_object(memory, &buffer));
            CHECK(buffer == (cl_mem)handle);
            CL(clEnqueueWriteBuffer(gpu.queue, buffer, CL_TRUE, 0, 4, &first, 0, NULL, NULL));
            CL(clEnqueueReadBuffer(gpu.queue, buffer, CL_TRUE, 440, 4, &last, 0, NULL, NULL));
        } else {
            OK(anydnn_usm_memcpy(gpu.stream, handle, &first, 4));
            OK(anydnn_usm_memcpy(gpu.stream, &last, handle + 440, 4));
        }
        float *mapped;
        OK(dnnl_memory_map_data(memory, (void **)&mapped));
        CHECK(last == 110 && mapped[0] == -1 && mapped[1] == 1);
        if (storage == HOST_USM || storage == SHARED_USM) CHECK((char *)mapped == handle);
        OK(dnnl_memory_unmap_data(memory, mapped));
        OK(dnnl_memory_destroy(memory));
    }
}

TEST(every_workload_runs_on_each_storage) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    FOR_EACH_WORKLOAD(workload) {
        FOR_EACH_STORAGE(storage, &gpu) {
            check_row("%s on %s", workload->name, storage_names[storage]);
            Job job = new_job(&gpu, workload, storage);
            GIVES(&job, gpu.stream, workload->result);
            destroy_tensors(&job);
        }
    }
}

/* One primitive sees every pattern, so each argument goes back and forth between the kinds. */
TEST(storage_kinds_mix_in_a_call_and_alternate_on_a_primitive) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Desc desc = VECTOR(67);
    dnnl_primitive_t add = new_primitive(add_pd(gpu.engine, desc));
    dnnl_memory_t left[STORAGE_COUNT], right[STORAGE_COUNT], sum[STORAGE_COUNT];
    FOR_EACH_STORAGE(i, &gpu) {
        write_ramp(left[i] = new_memory(&gpu, desc, i), 100 * i, 1);
        write_ramp(right[i] = new_memory(&gpu, desc, i), 1000 * i, 2);
        sum[i] = new_memory(&gpu, desc, i);
    }
    FOR_EACH_STORAGE(i, &gpu)
        FOR_EACH_STORAGE(j, &gpu)
            FOR_EACH_STORAGE(k, &gpu) {
                check_row("%s + %s into %s", storage_names[i], storage_names[j], storage_names[k]);
                RUN(add, gpu.stream,
                    ARGS({DNNL_ARG_SRC_0, left[i]}, {DNNL_ARG_SRC_1, right[j]},
                         {DNNL_ARG_DST, sum[k]}));
                HOLDS_RAMP(sum[k], 100 * i + 1000 * j, 3);
            }
}

TEST(an_execution_uses_the_handle_that_was_set_when_it_was_queued) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Desc desc = VECTOR(1001);
    FOR_EACH_STORAGE(storage, &gpu) {
        Job job = new_job(&gpu, &workloads[LINEAR], storage);
        dnnl_memory_t moving, targets[3];
        OK(dnnl_ocl_interop_memory_create(&moving, desc, gpu.engine,
                                          storage < LIBRARY_USM ? dnnl_ocl_interop_buffer
                                                                : dnnl_ocl_interop_usm,
                                          DNNL_MEMORY_NONE));
        CHECK(handle_of(moving) == NULL);
        for (int i = 0; i < 3; i++) targets[i] = new_memory(&gpu, desc, storage);

        cl_event gate = closed_gate(gpu.context);
        for (int i = 0; i < 3; i++) {
            OK(dnnl_memory_set_data_handle(moving, handle_of(targets[i])));
            CHECK(handle_of(moving) == handle_of(targets[i]));
            if (i == 2) break;
            OK(dnnl_ocl_interop_primitive_execute(job.primitive, gpu.stream,
                                                  SRC_DST(job.src, moving), &gate, 1, NULL));
        }
        open_gate(gate);
        OK(dnnl_stream_wait(gpu.stream));
        for (int i = 0; i < 3; i++) HOLDS_ONLY(targets[i], i < 2 ? 3 : NAN);
    }
}

TEST(memory_keeps_its_data_when_given_its_own_handle) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    FOR_EACH_STORAGE(storage, &gpu) {
        dnnl_memory_t memory = new_memory(&gpu, VECTOR(1 << 18), storage);
        fill(memory, 7);
        OK(dnnl_memory_set_data_handle(memory, handle_of(memory)));
        OK(dnnl_stream_wait(gpu.stream));
        HOLDS_ONLY(memory, 7);
    }
}

TEST(set_mem_object_replaces_the_librarys_buffer) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Job job = new_job(&gpu, &workloads[LINEAR], LIBRARY_BUFFER);
    dnnl_memory_t other = new_memory(&gpu, VECTOR(1001), CALLER_BUFFER);
    OK(dnnl_ocl_interop_memory_set_mem_object(job.dst, handle_of(other)));
    RUN(job.primitive, gpu.stream, job.count, job.args);
    HOLDS_ONLY(other, 3);
}

TEST(only_a_primitive_zeroes_padding) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Desc plain = DESC(dnnl_f32, dnnl_abc, 1, 3, 2), blocked = DESC(dnnl_f32, dnnl_aBc4b, 1, 3, 2);
    dnnl_primitive_t pack = new_primitive(reorder_pd(plain, gpu.engine, blocked, gpu.engine));
    dnnl_primitive_t linear = new_primitive(linear_pd(gpu.engine, blocked, 2));
    FOR_EACH_STORAGE(storage, &gpu) {
        dnnl_memory_t src = new_memory(&gpu, plain, storage), view;
        dnnl_memory_t packed = new_memory(&gpu, blocked, storage);
        dnnl_memory_t dst = new_memory(&gpu, blocked, storage);
        dnnl_ocl_interop_memory_kind_t kind;
        OK(dnnl_ocl_interop_memory_get_memory_kind(dst, &kind));
        OK(dnnl_ocl_interop_memory_create(&view, blocked, gpu.engine, kind, handle_of(packed)));
        OK(dnnl_memory_set_data_handle(view, handle_of(dst)));
        HOLDS_ONLY(packed, NAN);
        HOLDS_ONLY(dst, NAN);

        write_ramp(src, 1, 1);
        RUN(pack, gpu.stream, SRC_DST(src, packed));
        HOLDS(packed, 1, 3, 5, 0, 2, 4, 6, 0);
        /* The function takes 0 to 1, but not in the padding. */
        RUN(linear, gpu.stream, SRC_DST(packed, dst));
        HOLDS(dst, 3, 7, 11, 0, 5, 9, 13, 0);
    }
}

TEST(empty_memory_has_no_storage_but_executes) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Desc src = MATRIX(0, 4), weights = MATRIX(4, 3), dst = MATRIX(0, 3);
    dnnl_primitive_t matmul = new_primitive(matmul_pd(gpu.engine, src, weights, dst, NULL));
    FOR_EACH_STORAGE(storage, &gpu) {
        if (storage != LIBRARY_BUFFER && storage != LIBRARY_USM) continue;
        dnnl_exec_arg_t args[] = {{DNNL_ARG_SRC, new_memory(&gpu, src, storage)},
                                  {DNNL_ARG_WEIGHTS, new_memory(&gpu, weights, storage)},
                                  {DNNL_ARG_DST, new_memory(&gpu, dst, storage)}};
        void *mapped = &mapped;
        CHECK(handle_of(args[0].memory) == NULL);
        OK(dnnl_memory_map_data(args[0].memory, &mapped));
        CHECK(mapped == NULL);
        RUN(matmul, gpu.stream, 3, args);
        REFUSED(IA, dnnl_primitive_execute(matmul, gpu.stream, 2, args), "dst");
    }
}

TEST(sparse_memory_has_a_handle_for_each_array) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    dnnl_memory_desc_t desc;
    dnnl_memory_t memory;
    OK(dnnl_memory_desc_create_with_csr_encoding(&desc, 2, (dnnl_dims_t){4, 9}, dnnl_f32, 5,
                                                 dnnl_s32, dnnl_s32));
    void *handles[] = {DNNL_MEMORY_ALLOCATE, new_buffer(gpu.context, 20), DNNL_MEMORY_NONE},
         *handle;
    REFUSED(IA, dnnl_memory_create_v2(&memory, desc, gpu.engine, 2, handles), "handle");
    OK(dnnl_memory_create_v2(&memory, desc, gpu.engine, 3, handles));
    OK(dnnl_memory_set_data_handle_v2(memory, new_buffer(gpu.context, 20), 2));
    for (int index = 0; index < 3; index++) {
        int *mapped, read = -1;
        OK(dnnl_memory_map_data_v2(memory, (void **)&mapped, index));
        mapped[4] = index;
        OK(dnnl_memory_unmap_data_v2(memory, mapped, index));
        OK(dnnl_memory_get_data_handle_v2(memory, &handle, index));
        CL(clEnqueueReadBuffer(gpu.queue, handle, CL_TRUE, 16, 4, &read, 0, NULL, NULL));
        EQUAL(read, index);
    }
    REFUSED(IA, dnnl_memory_get_data_handle_v2(memory, &handle, 3), "index|handle");
}

TEST(a_host_scalar_holds_a_copy) {
    dnnl_memory_desc_t desc;
    dnnl_memory_t memory;
    float value = 1.5f, read;
    OK(dnnl_memory_desc_create_host_scalar(&desc, dnnl_f32));
    OK(dnnl_memory_create_host_scalar(&memory, desc, &value));
    value = -4;
    OK(dnnl_memory_get_host_scalar_value(memory, &read));
    CHECK(read == 1.5f);
    OK(dnnl_memory_set_host_scalar_value(memory, &value));
    OK(dnnl_memory_get_host_scalar_value(memory, &read));
    CHECK(read == -4);
}

TEST(impossible_memory_is_refused) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    dnnl_memory_t memory;
#define CREATE(desc, handle) dnnl_memory_create(&memory, desc, gpu.engine, handle)
    REFUSED(IA, CREATE(DESC(dnnl_f32, dnnl_format_tag_any, 2, 3), DNNL_MEMORY_ALLOCATE), "any");
    REFUSED(IA, CREATE(MATRIX(DNNL_RUNTIME_DIM_VAL, 3), DNNL_MEMORY_ALLOCATE), "run.?time");
    REFUSED(IA, dnnl_ocl_interop_memory_create(&memory, VECTOR(1), gpu.engine, 7, NULL), "kind");

    Desc petabytes = MATRIX(1 << 24, 1 << 24);
    REFUSED(dnnl_out_of_memory, CREATE(petabytes, DNNL_MEMORY_ALLOCATE), "bytes");
    if (has_storage(&gpu, LIBRARY_USM)) {
        REFUSED(dnnl_out_of_memory,
                dnnl_ocl_interop_memory_create(&memory, petabytes, gpu.engine, dnnl_ocl_interop_usm,
                                               DNNL_MEMORY_ALLOCATE),
                "bytes");
    }
    check_workload(&gpu, &workloads[LINEAR]);
}
