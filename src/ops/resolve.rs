//! From what a caller asked to a problem that is checked, and whole.

use super::dispatch::{primitive_of, primitive_of_mut};
use super::{Problem, Usage, attributes};
use crate::desc::{ArgId, DataType, Encoding, Format, MemoryDesc, RUNTIME_DIM, arg};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::{require, unsupported};

/// Validates, gives each `any` a layout, and lists every argument, the attributes' too.
pub fn resolve(problem: Problem, device: &Device) -> Result<Problem> {
    let name = problem.operation.name();
    let problem = complete(problem)?;
    let wide = problem.arguments.iter().find(|argument| argument.desc.data_type == DataType::F64);
    if let Some(argument) = wide.filter(|_| !device.has_fp64) {
        let tensor = arg::name(argument.id);
        return Err(unsupported!("{name}: {tensor} is f64, but {} lacks cl_khr_fp64", device.name));
    }
    Ok(problem)
}

/// As [`resolve`], but for any device.
pub fn complete(mut problem: Problem) -> Result<Problem> {
    let mut operation = problem.operation.clone();
    let mut steps = || {
        check_formats(&problem)?;
        primitive_of_mut(&mut operation).resolve(&mut problem)?;
        problem.operation = operation.clone();
        problem.hint = None;
        let accepted = primitive_of(&operation).accepts(&problem);
        attributes::resolve(&mut problem, &accepted)?;
        problem.arguments.iter().try_for_each(|argument| {
            let tensor = arg::name(argument.id);
            require!(argument.desc.format != Format::Any, "the layout of {tensor} cannot be any")
        })
    };
    match steps() {
        Ok(()) => Ok(problem),
        Err(error) => Err(about(operation.name(), error)),
    }
}

/// Starts the error's sentence with the primitive's name.
pub(super) fn about(name: &str, error: Error) -> Error {
    match error {
        Error::Invalid(sentence) => Error::Invalid(format!("{name}: {sentence}")),
        Error::Unimplemented(sentence) => Error::Unimplemented(format!("{name}: {sentence}")),
        other => other,
    }
}

fn check_formats(problem: &Problem) -> Result<()> {
    let accepted = primitive_of(&problem.operation).accepts(problem);
    for argument in problem.arguments.iter().filter(|listed| !attributes::implies(listed.id)) {
        let (desc, tensor) = (&argument.desc, || arg::name(argument.id));
        require!(desc.data_type != DataType::Undef, "{} has no data type", tensor())?;
        require!(desc.format != Format::Undef, "{} has no layout", tensor())?;
        let refused = match &desc.format {
            Format::Sparse(sparse) if sparse.encoding == Encoding::Packed => "the packed encoding",
            _ if desc.grouping().is_some() && accepted.grouped.contains(&argument.id) => continue,
            _ if desc.grouping().is_some() => "the grouped encoding",
            Format::Sparse(_) if !accepted.sparse.contains(&argument.id) => "a sparse encoding",
            Format::HostScalar if !accepted.host_scalars.contains(&argument.id) => "a host scalar",
            _ if desc.has_runtime_dims_or_strides() && !accepted.runtime_dims => {
                "a run-time dim or stride"
            }
            _ => continue,
        };
        return Err(unsupported!("{refused} is not supported for {}", tensor()));
    }
    Ok(())
}

impl Problem {
    /// This problem with the shapes of one execution, checked again. `actual` is asked only for
    /// the tensors that have run-time dims.
    pub fn with_runtime_descs<'a>(
        &self,
        mut actual: impl FnMut(ArgId) -> &'a MemoryDesc,
    ) -> Result<Problem> {
        let mut problem = self.clone();
        for argument in &mut problem.arguments {
            // Scales and their like take their shape from the tensor that they describe.
            let is_open =
                argument.desc.has_runtime_dims_or_strides() && !attributes::implies(argument.id);
            if is_open && argument.usage != Usage::Unused {
                let given = actual(argument.id);
                require!(
                    fills_in(given, &argument.desc),
                    "{}: the memory given for {} differs from its descriptor in more than the \
                     run-time dims and strides",
                    self.operation.name(),
                    arg::name(argument.id)
                )?;
                let dims = argument.desc.dims.iter().rev();
                argument.open_dims =
                    dims.fold(0, |mask, &dim| mask << 1 | u16::from(dim == RUNTIME_DIM));
                argument.desc = given.clone();
            }
        }
        complete(problem)
    }
}

/// Strides are not compared: the plan is made for the memory's own.
fn fills_in(given: &MemoryDesc, open: &MemoryDesc) -> bool {
    given.data_type == open.data_type
        && !given.has_runtime_dims_or_strides()
        && given.dims.len() == open.dims.len()
        && given.dims.iter().zip(&open.dims).all(|(&a, &b)| a == b || b == RUNTIME_DIM)
}
