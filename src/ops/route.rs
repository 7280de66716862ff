//! Route: gives each choice of each token a row among those of its expert, for a grouped matmul.
//! Only a graph's partition has one.

use super::{Fields, Lowering, Primitive, Problem, ends};
use crate::abi::dnnl_primitive_kind_t;
use crate::codegen::Axis;
use crate::desc::{ArgId, arg, dims_text};
use crate::error::Result;
use crate::kernels::Routes;
use crate::unsupported;

pub use super::parameters::Route;

/// As in [`Routes`].
pub const ENDS: ArgId = arg::DST;
pub const TOKENS: ArgId = arg::DST_1;
pub const ROWS: ArgId = arg::DST_2;

impl Primitive for Route {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_undefined_primitive
    }

    /// The graph has checked the shapes.
    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        match [ENDS, TOKENS].iter().any(|&id| ends::dims(problem, id)[0] > i32::MAX.into()) {
            true => Err(unsupported!("it must have under 2^31 ids and groups")),
            false => Ok(()),
        }
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let [ids, ends, tokens, rows] = [arg::SRC, ENDS, TOKENS, ROWS].map(|id| lowering.view(id));
        let routes = Routes { ids: ids?, ends: ends?, tokens: tokens?, rows: rows? };
        match routes.ids.dims.contains(&0) {
            true => lowering.run([routes.ends.at(Axis::over(&routes.ends.dims)).store(0)]),
            false => lowering.route(&routes),
        }
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let tensors = [("src", arg::SRC), ("ends", ENDS), ("tokens", TOKENS), ("rows", ROWS)];
        Fields {
            tensors: ends::labelled(problem, &tensors),
            aux: format!("groups:{}", dims_text(ends::dims(problem, ENDS))),
            shape: dims_text(ends::dims(problem, arg::SRC)),
        }
    }
}
