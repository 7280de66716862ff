//! A compiled partition of a graph: primitives and pointwise chains that run in turn, as one plan.

use super::staged::Staged;
use super::{Accepted, Fields, Lowering, Operation, Primitive, Problem, Usage, describe, ends};
use crate::abi::dnnl_primitive_kind_t;
use crate::codegen::Axis;
use crate::desc::dims_text;
use crate::error::Result;
use crate::plan::Slot;

pub use super::parameters::{Chain, Home, Operand, Term};
pub use super::problem::{Call, Partition, Stage};

impl Primitive for Partition {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_undefined_primitive
    }

    fn accepts(&self, problem: &Problem) -> Accepted {
        let host_scalars = problem.arguments.iter().map(|argument| argument.id).collect();
        Accepted { host_scalars, ..Accepted::default() }
    }

    /// Each call was resolved as it was made.
    fn resolve(&mut self, _problem: &mut Problem) -> Result<()> {
        Ok(())
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        // The problem's own copy of `self` lives as long as the lowering does.
        let whole = lowering.problem;
        let Operation::Partition(partition) = &whole.operation else { unreachable!() };
        let slot = |desc| Ok(lowering.scratch_like(desc)?.slot);
        let temporaries: Vec<Slot> = self.temporaries.iter().map(slot).collect::<Result<_>>()?;
        // A run in place leaves out such copies, which must not change the other kernels.
        let copies =
            partition.stages.iter().take_while(|it| it.copied_arguments().is_some()).count();
        for (number, stage) in partition.stages.iter().enumerate() {
            if number == copies {
                lowering.defer();
            }
            let staged = Staged { stage, whole, temporaries: temporaries.clone() };
            match stage {
                Stage { call: Some(call), .. } => lowering.lower_stage(&call.problem, staged)?,
                Stage { chain: Some(chain), .. } if !chain.dims.contains(&0) => {
                    let at = super::indices(&Axis::over(&chain.dims));
                    let stores = staged.stores(chain, None, &at).into_iter();
                    lowering.run(stores.map(|store| {
                        match (store.value.as_load(), &chain.terms[..]) {
                            // What is only moved keeps its bits.
                            (Some(from), [_]) => ends::copy(from.clone(), store.element),
                            _ => store,
                        }
                    }))?;
                }
                _ => {}
            }
        }
        lowering.end_deferral()
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let label = |usage| if usage == Usage::Output { "dst" } else { "src" };
        let arguments = || problem.arguments.iter();
        let tensors = arguments().map(|it| describe::tensor(problem, label(it.usage), it.id));
        let shapes = Vec::from_iter(arguments().map(|it| dims_text(&it.desc.dims)));
        let aux = format!("ops:{}", self.label);
        Fields { tensors: tensors.collect(), aux, shape: shapes.join(":") }
    }
}
