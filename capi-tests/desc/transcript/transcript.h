/* A seeded run of calls that prints every status and answer, for two libraries to agree on.
 *
 * It stays away from input on which upstream crashes, and from anyDNN's deliberate
 * differences, which the tests beside this folder hold.
 */
#ifndef TRANSCRIPT_H
#define TRANSCRIPT_H

#include <inttypes.h>
#include <stdio.h>

#include "oneapi/dnnl/dnnl.h"

/* Prints a call with its status, and yields whether it succeeded. */
#define TRY(call) succeeded(#call, call)
int succeeded(const char *call, dnnl_status_t status);

/* A seeded number in 0..count. Draw once in a statement: C leaves the order of arguments open. */
int draw(int count);
#define PICK(...) ((const int64_t[]){__VA_ARGS__})[draw(sizeof((int64_t[]){__VA_ARGS__}) / 8)]

void print_dims(const char *name, const dnnl_dim_t *dims, int count);
void print_desc(const_dnnl_memory_desc_t desc);

void run_tags(void), run_views(void), run_sparse(void), run_attr(void), run_post_ops(void);

#endif
