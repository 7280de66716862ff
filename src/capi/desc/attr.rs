//! The functions of primitive attributes, except those of quantization.

use std::{ffi::c_int, ptr};

use super::{const_dnnl_memory_desc_t, const_dnnl_post_ops_t};
use crate::{
    abi::{
        dnnl_accumulation_mode_t, dnnl_data_type_t, dnnl_fpmath_mode_t, dnnl_rounding_mode_t,
        dnnl_scratchpad_mode_t, dnnl_status_t,
    },
    capi::boundary::{self, arg_mut, boundary, create, destroy, out, write_optional},
    desc::{Attr, DataType, Dropout, FpmathMode, MemoryDesc},
    error::Result,
};

/// The options of a primitive that are not part of its operation.
pub type dnnl_primitive_attr_t = *mut Attr;
pub type const_dnnl_primitive_attr_t = *const Attr;

/// Makes attributes with every option at its default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_create(
    attr: *mut dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { create(attr, "attr", || Ok(Attr::default())) }
}

/// Copies attributes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_clone(
    attr: *mut dnnl_primitive_attr_t,
    existing_attr: const_dnnl_primitive_attr_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { create(attr, "attr", || boundary::arg(existing_attr, "existing_attr").cloned()) }
}

/// Frees attributes that the caller owns. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_destroy(attr: dnnl_primitive_attr_t) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { destroy(attr) }
}

/// Sets the fpmath mode of attributes that are made from now on, and of null attributes. It
/// overrides `ONEDNN_DEFAULT_FPMATH_MODE`.
#[unsafe(no_mangle)]
pub extern "C" fn dnnl_set_default_fpmath_mode(mode: dnnl_fpmath_mode_t) -> dnnl_status_t {
    boundary(|| FpmathMode::try_from(mode).map(FpmathMode::make_default))
}

/// Gets the fpmath mode that new attributes start with.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_get_default_fpmath_mode(
    mode: *mut dnnl_fpmath_mode_t,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        unsafe { out(mode, "mode")? }.write(FpmathMode::default().into());
        Ok(())
    })
}

/// Lets a primitive convert f32 operands to the narrower type that `mode` names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_fpmath_mode(
    attr: dnnl_primitive_attr_t,
    mode: dnnl_fpmath_mode_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { dnnl_primitive_attr_set_fpmath_mode_v2(attr, mode, 0) }
}

/// As `dnnl_primitive_attr_set_fpmath_mode`. With `apply_to_int`, integer weights may be converted
/// to floating point too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_fpmath_mode_v2(
    attr: dnnl_primitive_attr_t,
    mode: dnnl_fpmath_mode_t,
    apply_to_int: c_int,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        set(attr, |attr| {
            (attr.fpmath, attr.fpmath_applies_to_int) = (mode.try_into()?, apply_to_int != 0);
            Ok(())
        })
    }
}

/// Gets the fpmath mode.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_fpmath_mode(
    attr: const_dnnl_primitive_attr_t,
    mode: *mut dnnl_fpmath_mode_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { get(attr, mode, "mode", |attr| attr.fpmath.into()) }
}

/// Gets the fpmath mode and whether it applies to integers. Either output may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_fpmath_mode_v2(
    attr: const_dnnl_primitive_attr_t,
    mode: *mut dnnl_fpmath_mode_t,
    apply_to_int: *mut c_int,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        inspect(attr, |attr| {
            write_optional(mode, attr.fpmath.into());
            write_optional(apply_to_int, attr.fpmath_applies_to_int.into());
        })
    }
}

/// Sets the type in which a primitive may keep partial sums.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_accumulation_mode(
    attr: dnnl_primitive_attr_t,
    mode: dnnl_accumulation_mode_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        set(attr, |attr| {
            attr.accumulation = mode.try_into()?;
            Ok(())
        })
    }
}

/// Gets the accumulation mode.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_accumulation_mode(
    attr: const_dnnl_primitive_attr_t,
    mode: *mut dnnl_accumulation_mode_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { get(attr, mode, "mode", |attr| attr.accumulation.into()) }
}

/// Asks for the same bits from every run. anyDNN gives them either way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_deterministic(
    attr: dnnl_primitive_attr_t,
    value: c_int,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        set(attr, |attr| {
            attr.deterministic = value != 0;
            Ok(())
        })
    }
}

/// Gets whether deterministic results were asked for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_deterministic(
    attr: const_dnnl_primitive_attr_t,
    value: *mut c_int,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { get(attr, value, "value", |attr| attr.deterministic.into()) }
}

/// Says who supplies a primitive's temporary storage.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_scratchpad_mode(
    attr: dnnl_primitive_attr_t,
    mode: dnnl_scratchpad_mode_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        set(attr, |attr| {
            attr.scratchpad = mode.try_into()?;
            Ok(())
        })
    }
}

/// Gets the scratchpad mode.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_scratchpad_mode(
    attr: const_dnnl_primitive_attr_t,
    mode: *mut dnnl_scratchpad_mode_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { get(attr, mode, "mode", |attr| attr.scratchpad.into()) }
}

/// Sets how an output is rounded. `DNNL_ARG_DST`, `DNNL_ARG_DIFF_SRC` and `DNNL_ARG_DIFF_WEIGHTS`
/// can be rounded stochastically.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_rounding(
    attr: dnnl_primitive_attr_t,
    arg: c_int,
    mode: dnnl_rounding_mode_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { set(attr, |attr| attr.set_rounding(arg, mode.try_into()?)) }
}

/// Gets how an argument is rounded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_rounding(
    attr: dnnl_primitive_attr_t,
    arg: c_int,
    mode: *mut dnnl_rounding_mode_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        get(attr, mode, "mode", |attr| attr.rounding.get(&arg).copied().unwrap_or_default().into())
    }
}

/// Turns dropout on, with an s32 seed and no offset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_dropout(
    attr: dnnl_primitive_attr_t,
    mask_desc: const_dnnl_memory_desc_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { dnnl_primitive_attr_set_dropout_v2(attr, mask_desc, dnnl_data_type_t::dnnl_s32, 0, 0) }
}

/// Turns dropout on. The mask is u8, or the zero descriptor to write none; the seed is s32 or s64.
/// Each execution passes the probability, the seed and, with `use_offset`, the offset: as host
/// scalars with `use_host_scalars`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_dropout_v2(
    attr: dnnl_primitive_attr_t,
    mask_desc: const_dnnl_memory_desc_t,
    seed_dt: dnnl_data_type_t,
    use_offset: c_int,
    use_host_scalars: c_int,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let mask = unsafe { boundary::arg(mask_desc, "mask_desc")? }.clone();
        let (seed_type, has_offset, on_host) =
            (seed_dt.try_into()?, use_offset != 0, use_host_scalars != 0);
        // SAFETY: the module's contract.
        unsafe { arg_mut(attr, "attr")? }.set_dropout(Dropout {
            mask,
            seed_type,
            has_offset,
            on_host,
        })
    })
}

/// Lends dropout's mask descriptor: the zero descriptor where there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_dropout(
    attr: const_dnnl_primitive_attr_t,
    mask_desc: *mut const_dnnl_memory_desc_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        dnnl_primitive_attr_get_dropout_v2(
            attr,
            mask_desc,
            ptr::null_mut(),
            ptr::null_mut(),
            ptr::null_mut(),
        )
    }
}

/// Gets dropout's settings, and lends its mask descriptor. Any output may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_dropout_v2(
    attr: const_dnnl_primitive_attr_t,
    mask_desc: *mut const_dnnl_memory_desc_t,
    seed_dt: *mut dnnl_data_type_t,
    use_offset: *mut c_int,
    use_host_scalars: *mut c_int,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe {
        inspect(attr, |attr| {
            let dropout = attr.dropout.as_ref();
            write_optional(mask_desc, dropout.map_or(MemoryDesc::zero(), |d| &d.mask));
            write_optional(seed_dt, dropout.map_or(DataType::Undef, |d| d.seed_type).into());
            write_optional(use_offset, dropout.is_some_and(|d| d.has_offset).into());
            write_optional(use_host_scalars, dropout.is_some_and(|d| d.on_host).into());
        })
    }
}

/// Replaces the post-ops with a copy of `post_ops`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_set_post_ops(
    attr: dnnl_primitive_attr_t,
    post_ops: const_dnnl_post_ops_t,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let post_ops = unsafe { boundary::arg(post_ops, "post_ops")? }.clone();
        // SAFETY: the module's contract.
        unsafe { arg_mut(attr, "attr")? }.post_ops = post_ops;
        Ok(())
    })
}

/// Lends the post-ops, which live as long as `attr`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dnnl_primitive_attr_get_post_ops(
    attr: const_dnnl_primitive_attr_t,
    post_ops: *mut const_dnnl_post_ops_t,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    unsafe { get(attr, post_ops, "post_ops", |attr| &raw const attr.post_ops) }
}

/// A whole setter. Not for an input that `attr` may have lent: that must be copied first.
pub(super) unsafe fn set(
    attr: dnnl_primitive_attr_t,
    change: impl FnOnce(&mut Attr) -> Result<()>,
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| change(unsafe { arg_mut(attr, "attr")? }))
}

/// A whole getter whose outputs may be null.
pub(super) unsafe fn inspect(
    attr: const_dnnl_primitive_attr_t,
    read: impl FnOnce(&Attr),
) -> dnnl_status_t {
    // SAFETY: the module's contract.
    boundary(|| unsafe { boundary::arg(attr, "attr") }.map(read))
}

/// A whole getter with one output, which must be there.
unsafe fn get<T>(
    attr: const_dnnl_primitive_attr_t,
    output: *mut T,
    name: &str,
    read: impl FnOnce(&Attr) -> T,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the module's contract.
        let (attr, output) = unsafe { (boundary::arg(attr, "attr")?, out(output, name)?) };
        output.write(read(attr));
        Ok(())
    })
}
