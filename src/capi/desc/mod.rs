//! The functions of memory descriptors, attributes, post-ops and names.

use crate::desc::{Attr, MemoryDesc, PostOps};

/// A tensor's shape, type and layout.
pub type dnnl_memory_desc_t = *mut MemoryDesc;
pub type const_dnnl_memory_desc_t = *const MemoryDesc;

/// The options of a primitive that are not part of its operation.
pub type dnnl_primitive_attr_t = *mut Attr;
pub type const_dnnl_primitive_attr_t = *const Attr;

/// Operations that a primitive applies to its result, in order, before it stores it.
pub type dnnl_post_ops_t = *mut PostOps;
pub type const_dnnl_post_ops_t = *const PostOps;
