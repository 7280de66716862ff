//! What sum and concat share: any number of sources, and a dst that may be left out.

use super::{Problem, Role};
use crate::desc::{ArgId, MemoryDesc, arg};

/// The ids of further sources would be those of scales.
pub const MAX_SOURCES: i32 = arg::SCALES - arg::MULTIPLE_SRC;

pub fn sources(problem: &Problem) -> impl Iterator<Item = (ArgId, &MemoryDesc)> {
    let listed = problem.arguments.iter().map(|argument| (argument.id, &argument.desc));
    listed.filter(|(id, _)| (arg::MULTIPLE_SRC..arg::SCALES).contains(id))
}

pub fn queried(role: Role, index: i32) -> Option<ArgId> {
    match (role, index) {
        (Role::Src, 0..MAX_SOURCES) => Some(arg::MULTIPLE_SRC + index),
        _ => role.usual_argument(index),
    }
}

pub fn describe(problem: &Problem) -> Vec<String> {
    let tensors = sources(problem).map(|(id, _)| ("src", id)).chain([("dst", arg::DST)]);
    tensors.map(|(label, id)| super::describe::tensor(problem, label, id)).collect()
}
