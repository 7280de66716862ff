/* The BLAS-like functions, against plain loops. Values are small integers, so results are exact. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "anydnn.h"
#include "check.h"
#include "oneapi/dnnl/dnnl_threadpool.h"

/* Every matrix has this leading dimension, so that each has gaps that must be left alone. */
enum { M = 5, N = 7, K = 9, LD = 11, SIZE = LD * LD };

static int at(char flag, int row, int column) {
    return flag == 'N' || flag == 'n' ? row * LD + column : column * LD + row;
}

static int in_c(int i) { return i / LD < M && i % LD < N; }

TEST(sgemm_matches_loops) {
    const struct {
        const char *why, *flags;
        int k;
        float alpha, beta;
    } rows[] = {
        {"plain", "NN", K, 1, 1},
        {"A transposed", "Tn", K, 2, 0.5f},
        {"B transposed, C not read", "nt", K, -3, 0},
        {"a sum over nothing", "TT", 0, 2, 3},
        {"A and B not read", "NN", K, 0, 3},
    };
    for (size_t r = 0; r < COUNT(rows); r++) {
        const char ta = rows[r].flags[0], tb = rows[r].flags[1];
        const float alpha = rows[r].alpha, beta = rows[r].beta;
        float a[SIZE], b[SIZE], c[SIZE];
        check_row("%s", rows[r].why);
        for (int i = 0; i < SIZE; i++) {
            a[i] = alpha ? i % 13 - 6.0f : NAN;
            b[i] = i % 7 - 2.0f;
            c[i] = beta || !in_c(i) ? (float)i : NAN;
        }
        OK(dnnl_sgemm(ta, tb, M, N, rows[r].k, alpha, a, LD, b, LD, beta, c, LD));
        for (int i = 0; i < SIZE; i++) {
            float want = in_c(i) ? beta * i : i;
            for (int k = 0; in_c(i) && alpha && k < rows[r].k; k++)
                want += alpha * a[at(ta, i / LD, k)] * b[at(tb, k, i % LD)];
            CHECKF(c[i] == want, "C[%d] is %g, not %g", i, c[i], want);
        }
    }
}

TEST(integer_gemms_match_loops) {
    const struct {
        const char *why, *flags;
        int is_signed, ao, bo, alpha, beta, old;
    } rows[] = {
        {"one offset for all of C", "NNF", 0, 0, 0, 1, 0, 1},
        {"an offset for each row", "TNC", 0, 200, 0, 2, 3, 1},
        {"an offset for each column", "NTr", 1, -7, 100, 1, 0, 1},
        {"a sum that f32 would round", "NNF", 1, 3, -5, 1, 1, (1 << 30) + 1},
    };
    for (size_t r = 0; r < COUNT(rows); r++) {
        const char ta = rows[r].flags[0], tb = rows[r].flags[1], offsetc = rows[r].flags[2];
        const int ao = rows[r].ao, bo = rows[r].bo, alpha = rows[r].alpha, beta = rows[r].beta;
        uint8_t a[SIZE];
        int8_t b[SIZE];
        int32_t c[SIZE], co[SIZE];
        check_row("%s", rows[r].why);
        for (int i = 0; i < SIZE; i++)
            a[i] = i * 37 % 256, b[i] = i * 59 % 256 - 128, c[i] = rows[r].old + i, co[i] = 9 - i;
        if (rows[r].is_signed)
            OK(dnnl_gemm_s8s8s32(ta, tb, offsetc, M, N, K, alpha, (int8_t *)a, LD, ao, b, LD, bo,
                                 beta, c, LD, co));
        else
            OK(dnnl_gemm_u8s8s32(ta, tb, offsetc, M, N, K, alpha, a, LD, ao, b, LD, bo, beta, c, LD,
                                 co));
        for (int i = 0; i < SIZE; i++) {
            int want = rows[r].old + i;
            if (in_c(i)) want = beta * want + co[offsetc == 'F' ? 0 : offsetc == 'C' ? i / LD : i % LD];
            for (int k = 0; in_c(i) && k < K; k++) {
                const uint8_t bits = a[at(ta, i / LD, k)];
                const int left = rows[r].is_signed ? (int8_t)bits : bits;
                want += alpha * (left - ao) * (b[at(tb, k, i % LD)] - bo);
            }
            EQUAL(c[i], want);
        }
    }
}

TEST(threadpool_gemms_compute_without_the_pool) {
    const float a = 2, b = 3;
    const uint8_t u = 200;
    const int8_t s = -4;
    const int32_t co = 1;
    float real = 0;
    int32_t sum = 0;
    OK(dnnl_threadpool_interop_sgemm('N', 'N', 1, 1, 1, 1, &a, 1, &b, 1, 0, &real, 1, NULL));
    CHECK(real == 6);
    OK(dnnl_threadpool_interop_gemm_u8s8s32('N', 'N', 'F', 1, 1, 1, 1, &u, 1, 0, &s, 1, 0, 0, &sum,
                                            1, &co, NULL));
    EQUAL(sum, -799);
    OK(dnnl_threadpool_interop_gemm_s8s8s32('N', 'N', 'F', 1, 1, 1, 1, &s, 1, 0, &s, 1, 0, 0, &sum,
                                            1, &co, NULL));
    EQUAL(sum, 17);
}

static void refused(dnnl_status_t status, const char *cause) {
    STATUS(dnnl_invalid_arguments, status);
    CHECKF(strstr(anydnn_last_error(), cause), "\"%s\" lacks \"%s\"", anydnn_last_error(), cause);
}

TEST(malformed_gemms_name_the_cause) {
    float x[4] = {0};
    int8_t s = 0;
    int32_t c = 0;
    refused(dnnl_sgemm('X', 'N', 2, 2, 2, 1, x, 2, x, 2, 0, x, 2), "transa");
    refused(dnnl_sgemm('N', 'N', 2, -1, 2, 1, x, 2, x, 2, 0, x, 2), "negative");
    refused(dnnl_sgemm('N', 'T', 2, 1, 2, 1, x, 2, x, 1, 0, x, 2), "ldb");
    refused(dnnl_sgemm('N', 'N', 2, 2, 2, 1, x, 2, x, 2, 0, NULL, 2), "C is null");
    refused(dnnl_gemm_s8s8s32('N', 'N', 'X', 1, 1, 1, 1, &s, 1, 0, &s, 1, 0, 0, &c, 1, &c), "offsetc");
}
