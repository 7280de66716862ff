//! The BLAS-like functions, each a matmul on the CPU engine.
#![allow(non_snake_case)]

use std::ffi::{c_char, c_void};

use crate::abi::{dnnl_dim_t, dnnl_status_t};
use crate::capi::boundary::boundary;
use crate::desc::{ArgId, DataType, arg};
use crate::error::Result;
use crate::opencl::Address;
use crate::ops::Problem;
use crate::ops::blas::{Gemm, Matrix};
use crate::require;
use crate::runtime::run_on_host;

/// # Safety
/// Each pointer is null, or holds the tensor that the problem describes.
unsafe fn run(problem: Problem, pointers: &[(ArgId, &str, *const c_void)]) -> Result<()> {
    let mut addresses = Vec::new();
    for &(id, name, pointer) in pointers {
        let is_needed = problem.desc(id).is_some_and(|desc| !desc.has_zero_dim());
        require!(!is_needed || !pointer.is_null(), "gemm: {name} is null")?;
        // SAFETY: the caller's contract, above.
        addresses.push((id, unsafe { Address::new(pointer) }));
    }
    run_on_host(problem, &addresses)
}

/// # Safety
/// Each pointer is null, or holds the matrix that `gemm` describes.
unsafe fn run_integer(
    gemm: Gemm,
    offsetc: c_char,
    [a, b, c, co]: [*const c_void; 4],
    [ao, bo]: [i32; 2],
) -> dnnl_status_t {
    let pointers = [
        (arg::SRC, "A", a),
        (arg::WEIGHTS, "B", b),
        (arg::DST, "C", c),
        (arg::BIAS, "co", co),
        (arg::scales(arg::SRC), "alpha", (&raw const gemm.alpha).cast()),
        (arg::zero_points(arg::SRC), "ao", (&raw const ao).cast()),
        (arg::zero_points(arg::WEIGHTS), "bo", (&raw const bo).cast()),
    ];
    // SAFETY: the caller's contract, above.
    boundary(|| unsafe { run(gemm.with_offsets(offsetc as u8, [ao, bo])?, &pointers) })
}

/// C = alpha * A * B + beta * C, for row-major matrices in host memory. A is M x K and B is K x N,
/// each after it is transposed where its flag is `T` rather than `N`. With a beta of 0, C is not read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_sgemm(
    transa: c_char,
    transb: c_char,
    M: dnnl_dim_t,
    N: dnnl_dim_t,
    K: dnnl_dim_t,
    alpha: f32,
    A: *const f32,
    lda: dnnl_dim_t,
    B: *const f32,
    ldb: dnnl_dim_t,
    beta: f32,
    C: *mut f32,
    ldc: dnnl_dim_t,
) -> dnnl_status_t {
    let a = Matrix::new(DataType::F32, transa as u8, lda);
    let b = Matrix::new(DataType::F32, transb as u8, ldb);
    let c = Matrix::new(DataType::F32, b'N', ldc);
    let gemm = Gemm { extents: [M, N, K], matrices: [a, b, c], alpha, beta };
    let pointers = [
        (arg::SRC, "A", A.cast()),
        (arg::WEIGHTS, "B", B.cast()),
        (arg::DST, "C", C.cast_const().cast()),
        (arg::scales(arg::SRC), "alpha", (&raw const alpha).cast()),
    ];
    // SAFETY: the module's contract.
    boundary(|| unsafe { run(gemm.problem()?, &pointers) })
}

/// C = alpha * (A - ao) * (B - bo) + beta * C + co, with the matrices as in `dnnl_sgemm`. `co` has
/// one value where `offsetc` is `F`, M values where it is `C`, and N values where it is `R`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_gemm_u8s8s32(
    transa: c_char,
    transb: c_char,
    offsetc: c_char,
    M: dnnl_dim_t,
    N: dnnl_dim_t,
    K: dnnl_dim_t,
    alpha: f32,
    A: *const u8,
    lda: dnnl_dim_t,
    ao: u8,
    B: *const i8,
    ldb: dnnl_dim_t,
    bo: i8,
    beta: f32,
    C: *mut i32,
    ldc: dnnl_dim_t,
    co: *const i32,
) -> dnnl_status_t {
    let a = Matrix::new(DataType::U8, transa as u8, lda);
    let b = Matrix::new(DataType::S8, transb as u8, ldb);
    let c = Matrix::new(DataType::S32, b'N', ldc);
    let gemm = Gemm { extents: [M, N, K], matrices: [a, b, c], alpha, beta };
    let pointers = [A.cast(), B.cast(), C.cast_const().cast(), co.cast()];
    // SAFETY: the module's contract.
    unsafe { run_integer(gemm, offsetc, pointers, [ao.into(), bo.into()]) }
}

/// As `dnnl_gemm_u8s8s32`, for a signed A.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_gemm_s8s8s32(
    transa: c_char,
    transb: c_char,
    offsetc: c_char,
    M: dnnl_dim_t,
    N: dnnl_dim_t,
    K: dnnl_dim_t,
    alpha: f32,
    A: *const i8,
    lda: dnnl_dim_t,
    ao: i8,
    B: *const i8,
    ldb: dnnl_dim_t,
    bo: i8,
    beta: f32,
    C: *mut i32,
    ldc: dnnl_dim_t,
    co: *const i32,
) -> dnnl_status_t {
    let a = Matrix::new(DataType::S8, transa as u8, lda);
    let b = Matrix::new(DataType::S8, transb as u8, ldb);
    let c = Matrix::new(DataType::S32, b'N', ldc);
    let gemm = Gemm { extents: [M, N, K], matrices: [a, b, c], alpha, beta };
    let pointers = [A.cast(), B.cast(), C.cast_const().cast(), co.cast()];
    // SAFETY: the module's contract.
    unsafe { run_integer(gemm, offsetc, pointers, [ao.into(), bo.into()]) }
}

/// As `dnnl_sgemm`. The pool is not used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_threadpool_interop_sgemm(
    transa: c_char,
    transb: c_char,
    M: dnnl_dim_t,
    N: dnnl_dim_t,
    K: dnnl_dim_t,
    alpha: f32,
    A: *const f32,
    lda: dnnl_dim_t,
    B: *const f32,
    ldb: dnnl_dim_t,
    beta: f32,
    C: *mut f32,
    ldc: dnnl_dim_t,
    threadpool: *mut c_void,
) -> dnnl_status_t {
    _ = threadpool;
    // SAFETY: the module's contract.
    unsafe { dnnl_sgemm(transa, transb, M, N, K, alpha, A, lda, B, ldb, beta, C, ldc) }
}

/// As `dnnl_gemm_u8s8s32`. The pool is not used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_threadpool_interop_gemm_u8s8s32(
    transa: c_char,
    transb: c_char,
    offsetc: c_char,
    M: dnnl_dim_t,
    N: dnnl_dim_t,
    K: dnnl_dim_t,
    alpha: f32,
    A: *const u8,
    lda: dnnl_dim_t,
    ao: u8,
    B: *const i8,
    ldb: dnnl_dim_t,
    bo: i8,
    beta: f32,
    C: *mut i32,
    ldc: dnnl_dim_t,
    co: *const i32,
    threadpool: *mut c_void,
) -> dnnl_status_t {
    _ = threadpool;
    // SAFETY: the module's contract.
    unsafe {
        dnnl_gemm_u8s8s32(
            transa, transb, offsetc, M, N, K, alpha, A, lda, ao, B, ldb, bo, beta, C, ldc, co,
        )
    }
}

/// As `dnnl_gemm_s8s8s32`. The pool is not used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_threadpool_interop_gemm_s8s8s32(
    transa: c_char,
    transb: c_char,
    offsetc: c_char,
    M: dnnl_dim_t,
    N: dnnl_dim_t,
    K: dnnl_dim_t,
    alpha: f32,
    A: *const i8,
    lda: dnnl_dim_t,
    ao: i8,
    B: *const i8,
    ldb: dnnl_dim_t,
    bo: i8,
    beta: f32,
    C: *mut i32,
    ldc: dnnl_dim_t,
    co: *const i32,
    threadpool: *mut c_void,
) -> dnnl_status_t {
    _ = threadpool;
    // SAFETY: the module's contract.
    unsafe {
        dnnl_gemm_s8s8s32(
            transa, transb, offsetc, M, N, K, alpha, A, lda, ao, B, ldb, bo, beta, C, ldc, co,
        )
    }
}
