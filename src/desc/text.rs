//! Descriptors as text, for sentences and for the verbose log.

use std::fmt::{self, Display, Formatter};

use super::{Encoding, Format, Grouping, Layout, MemoryDesc, RUNTIME_DIM, dims_text};

impl Display for Layout {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let letter = |first: u8, dim: usize| char::from(first.wrapping_add(dim as u8));
        for &dim in &self.order {
            let blocked = self.blocks.iter().any(|&(of, _)| of == dim);
            write!(f, "{}", letter(if blocked { b'A' } else { b'a' }, dim))?;
        }
        self.blocks.iter().try_for_each(|&(dim, size)| write!(f, "{size}{}", letter(b'a', dim)))
    }
}

impl Display for Grouping {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "grouped:{}:{}", self.variable_dim, self.groups)
    }
}

/// For sentences: `2x3x4x5 f32 acdb`.
impl Display for MemoryDesc {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return f.write_str("the zero descriptor");
        }
        let layout = match (self.layout(), self.grouping()) {
            (Some(layout), _) => layout.to_string(),
            (_, Some(grouping)) => grouping.to_string(),
            _ => self.format_name().into(),
        };
        write!(f, "{} {} {layout}", dims_text(&self.dims), self.data_type)
    }
}

impl MemoryDesc {
    /// What follows an argument's name in a verbose line: `f32:p:blocked:aBcd8b::f0`.
    /// `was_any` marks a layout that the primitive descriptor chose.
    pub fn verbose(&self, was_any: bool) -> String {
        let marks = [(was_any, "a"), (self.has_padding(), "p"), (self.offset != 0, "0")];
        let marks: String = marks.iter().filter(|(set, _)| *set).map(|(_, mark)| *mark).collect();
        let unknown = self.blocking().is_some_and(|b| b.strides.contains(&RUNTIME_DIM));
        let tag = match (&self.format, self.layout()) {
            (_, Some(_)) if unknown => "*".into(),
            (_, Some(layout)) => layout.to_string(),
            (Format::Any, _) => "any".into(),
            (Format::Sparse(sparse), _) => match sparse.encoding {
                Encoding::Grouped(grouping) => grouping.to_string(),
                encoding => encoding.name().into(),
            },
            _ => String::new(),
        };
        let has_gaps = |_: &_| !self.has_runtime_dims_or_strides() && !self.is_dense();
        let strides = self.blocking().filter(has_gaps).map(|b| dims_text(&b.strides));
        let (kind, strides) = (self.format_name(), strides.unwrap_or_default());
        format!("{}:{marks}:{kind}:{tag}:{strides}:f0", self.data_type)
    }

    fn format_name(&self) -> &'static str {
        match self.format {
            Format::Undef => "undef",
            Format::Any => "any",
            Format::Blocked(_) => "blocked",
            Format::Sparse(_) => "sparse",
            Format::HostScalar => "host_scalar",
        }
    }
}

impl Encoding {
    pub fn name(self) -> &'static str {
        match self {
            Self::Csr { .. } => "csr",
            Self::Coo { .. } => "coo",
            Self::Packed => "packed",
            Self::Grouped(_) => "grouped",
        }
    }
}
