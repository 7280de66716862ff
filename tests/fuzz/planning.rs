//! Takes a problem through its checks, its queries and its plan, for a device that is drawn.

use dnnl::abi::dnnl_query_t;
use dnnl::desc::{MemoryDesc, RUNTIME_DIM, arg};
use dnnl::device::{Device, Target, Tier};
use dnnl::error::Result;
use dnnl::ops::{self, Argument, Problem};

use crate::draw::Draw;
use crate::problems::{cpu, h100, nvidia, other_gpu};

/// Drivers take minutes over much more.
const MAX_SOURCE_BYTES: usize = 1 << 20;

/// One for each case.
fn device(draw: &Draw) -> Device {
    let smallest = Device { compute_units: 1, local_bytes: 32 << 10, ..other_gpu() };
    let all = [h100(), h100(), h100(), nvidia((8, 6), 82), other_gpu(), cpu(), smallest];
    all[draw.seed as usize % all.len()].clone()
}

pub fn show(draw: &Draw, problem: &Problem) {
    let said = ops::describe(problem);
    draw.show(&[said.kind, said.prop, &said.descs, &said.attrs, &said.aux, &said.shape]);
}

/// The problem as it is for an execution, had it been created with some dims left open.
fn through_runtime_dims(draw: &mut Draw, problem: &Problem, device: &Device) -> Result<Problem> {
    let (mut open, hidden) = (problem.clone(), problem.required(arg::DST)?.dims);
    let hidden = draw.pick(&hidden);
    for Argument { desc, .. } in open.arguments.iter_mut().filter(|it| it.desc.is_plain()) {
        let dims = Vec::from_iter(
            desc.dims.iter().map(|&dim| if dim == hidden { RUNTIME_DIM } else { dim }),
        );
        *desc = MemoryDesc::from_strides(&dims, desc.data_type, &vec![RUNTIME_DIM; dims.len()])?;
    }
    let open = ops::resolve(open, device)?;
    show(draw, &open);
    open.with_runtime_descs(|id| problem.desc(id).unwrap())
}

pub fn plan(draw: &mut Draw, problem: Problem) -> Result<()> {
    let device = &device(draw);
    draw.show(&(device, &problem));
    let is_open = dnnl::ops::primitive_of(&problem.operation).accepts(&problem).runtime_dims
        && draw.chance(0.1);
    let problem = match is_open {
        true => through_runtime_dims(draw, &problem, device)?,
        false => ops::resolve(problem, device)?,
    };
    assert_eq!(ops::resolve(problem.clone(), device).as_ref(), Ok(&problem), "resolved again");
    show(draw, &problem);
    for _ in 0..8 {
        let index = draw.pick(&[0, 1, 2, -1, i32::MAX, arg::post_op(0) | arg::SRC_1]);
        let what = draw.pick(&[0, 128]) + draw.rng.i32(0..48);
        _ = ops::query(&problem, dnnl_query_t(what), index);
    }
    let tier = if draw.chance(0.8) { Tier::Hopper } else { draw.pick(&Tier::ALL) };
    let unaligned =
        &Vec::from_iter(problem.arguments.iter().map(|it| it.id).filter(|_| draw.chance(0.05)));
    let target = Target { unaligned, ..Target::new(device, tier.max(device.best_tier())) };
    let plan = ops::plan(&problem, target)?;
    for step in &plan.steps {
        let (name, groups, size) = (&plan.name, step.groups, step.group_size);
        assert!((1..=device.max_group_size).contains(&size), "{name}: a group of {size}");
        assert!(groups.checked_mul(size).is_some_and(|all| all > 0), "{name}: {groups} groups");
        assert!(!step.kernel.source.contains(crate::graphs::NAME), "{name} has a caller's text");
        let bytes = step.kernel.source.len();
        assert!(bytes <= MAX_SOURCE_BYTES, "{name}: a source of {bytes} bytes");
    }
    Ok(())
}
