/* Layers between a program and the OpenCL drivers. They hook the drivers' dispatch tables, which
   unlike OPENCL_LAYERS works under every loader. */
#ifndef LAYER_H
#define LAYER_H

#include <CL/cl_icd.h>

enum { MAX_DRIVERS = 16 };

/* Each driver's table as it was before the layer. */
typedef cl_icd_dispatch Layer[MAX_DRIVERS];

/* Has `install` put its hooks in each driver's table, above the layers so far. */
void add_layer(Layer layer, void (*install)(cl_icd_dispatch *table));

/* The index of an OpenCL object's platform. */
unsigned driver_of(const void *object);

/* For a file whose layer is `below`: where a hook passes a call about `object` on to. */
#define BELOW(object) below[driver_of(object)]
#define HOOK(function) table->function = hook_##function

/* Answers a query that has the parameters `capacity`, `value` and `written`. */
#define ANSWER(type, lie) answer(&(type){lie}, sizeof(type), capacity, value, written)
#define ANSWER_TEXT(lie) answer(lie, strlen(lie) + 1, capacity, value, written)
cl_int answer(const void *lie, size_t size, size_t capacity, void *value, size_t *written);

#endif
