//! Tells libraries by their names.

use std::ffi::CStr;

#[derive(Clone, Copy, PartialEq)]
pub enum OneDnn {
    /// 3.x, or a name with no version.
    Current,
    /// A major version with another ABI.
    Other,
}

pub fn onednn(name: &CStr) -> Option<OneDnn> {
    match split(name)? {
        ("libdnnl", None | Some("3")) => Some(OneDnn::Current),
        ("libdnnl" | "libmkldnn", _) => Some(OneDnn::Other),
        _ => None,
    }
}

pub fn is_openmp(name: &CStr) -> bool {
    matches!(split(name), Some(("libgomp" | "libomp" | "libiomp5", _)))
}

/// The stem and the major version of `[folder/]stem[-hash].so[.major[.minor]]`. auditwheel adds a
/// hash to each library that it copies into a wheel.
fn split(name: &CStr) -> Option<(&str, Option<&str>)> {
    let file = name.to_bytes().rsplit(|&byte| byte == b'/').next()?;
    let mut parts = str::from_utf8(file).ok()?.split('.');
    let mut words = parts.next()?.split('-');
    let stem = words.next()?;
    let is_hash = |word: &str| word.len() == 8 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    (words.all(is_hash) && parts.next()? == "so").then(|| (stem, parts.next()))
}
