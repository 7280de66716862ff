#include "layer.h"

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

static cl_icd_dispatch *tables[MAX_DRIVERS];
static cl_uint driver_count;

/* Every OpenCL object starts with a pointer to its driver's table. */
static cl_icd_dispatch *table_of(const void *object) { return *(cl_icd_dispatch *const *)object; }

unsigned driver_of(const void *object) {
    for (unsigned i = 0; i < driver_count; i++) {
        if (tables[i] == table_of(object)) return i;
    }
    FAIL("an OpenCL object belongs to no platform");
}

void add_layer(Layer layer, void (*install)(cl_icd_dispatch *table)) {
    cl_platform_id platforms[MAX_DRIVERS];
    EQUAL(clGetPlatformIDs(MAX_DRIVERS, platforms, &driver_count), CL_SUCCESS);
    CHECK(driver_count <= MAX_DRIVERS);
    for (cl_uint i = 0; i < driver_count; i++) layer[i] = *(tables[i] = table_of(platforms[i]));
    for (cl_uint i = 0; i < driver_count; i++) {
        uintptr_t page = (uintptr_t)tables[i] & -(uintptr_t)sysconf(_SC_PAGESIZE);
        EQUAL(mprotect((void *)page, (uintptr_t)(tables[i] + 1) - page, PROT_READ | PROT_WRITE), 0);
        install(tables[i]);
    }
}

cl_int answer(const void *lie, size_t size, size_t capacity, void *value, size_t *written) {
    if (value && capacity < size) return CL_INVALID_VALUE;
    if (value) memcpy(value, lie, size);
    if (written) *written = size;
    return CL_SUCCESS;
}
