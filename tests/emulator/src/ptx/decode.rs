//! Decodes the instructions that any kernel has: arithmetic, memory, and those of a whole warp.

use super::instruction::{
    Access, Barrier, Convergence, Op, Register, SINK, Shuffle, ShuffleMode, Space, Vote,
};
use super::statement::Statement;
use super::types::{Function, Type, lanewise};
use super::{Kernel, convert, decode_tensor, float, integer};
use crate::{Result, ensure};

pub fn decode(mut statement: Statement, kernel: &Kernel) -> Result<(Op, Convergence)> {
    check_target(&statement, kernel)?;
    let statement = &mut statement;
    let mut convergence = Convergence::None;
    if statement.flag("aligned") || statement.name == "bar" {
        convergence = Convergence::Warp;
    }
    let has_members = matches!(statement.name, "shfl" | "vote" | "elect") || statement.flag("warp");
    let op = match statement.name {
        "ret" | "exit" => Op::Exit,
        "trap" => Op::Trap,
        "mov" => copy(statement)?,
        "ld" | "st" | "atom" | "red" => access(statement)?,
        "bar" if has_members => Op::Nothing,
        "bar" | "barrier" if matches!(convergence, Convergence::Warp) => barrier(statement)?,
        "shfl" => shuffle(statement)?,
        "vote" => {
            let mode = vote(statement)?;
            Op::Vote { mode, to: statement.register()?, from: statement.predicate()? }
        }
        "elect" => statement.pair().map(|(leader, is_leader)| Op::Elect { leader, is_leader })?,
        "fence" | "membar" | "prefetch" | "createpolicy" => return Ok((Op::Nothing, convergence)),
        "cp" | "mbarrier" | "tensormap" | "ldmatrix" | "stmatrix" | "mma" | "wgmma"
        | "setmaxnreg" => decode_tensor::decode(statement)?,
        _ => arithmetic(statement)?,
    };
    if has_members {
        statement.require(&["sync"])?;
        convergence = Convergence::Members(statement.register()?);
    }
    statement.finish()?;
    Ok((op, convergence))
}

fn check_target(statement: &Statement, kernel: &Kernel) -> Result<()> {
    let has = |modifier| statement.modifiers.contains(&modifier);
    let (sm, is_90a) = (kernel.sm, kernel.sm == 90 && kernel.is_arch_specific);
    let needs_90a = matches!(statement.name, "wgmma" | "setmaxnreg") || has("replace");
    ensure!(is_90a || !needs_90a, "it needs sm_90a, and the target is sm_{sm}");
    let needs_90 = matches!(statement.name, "elect" | "stmatrix" | "tensormap")
        || ["bulk", "try_wait", "expect_tx", "proxy"].into_iter().any(has)
        || matches!(statement.name, "add" | "sub" | "mul") && (has("bf16") || has("bf16x2"));
    ensure!(sm >= 90 || !needs_90, "it needs sm_90, and the target is sm_{sm}");
    let is_turings = has("m8n8k16") || has("m16n8k8") && has("f16");
    let needs_80 = statement.name == "cp" || statement.name == "mma" && !is_turings;
    ensure!(sm >= 80 || !needs_80, "it needs sm_80, and the target is sm_{sm}");
    Ok(())
}

fn arithmetic(statement: &mut Statement) -> Result<Op> {
    let of = statement.next_type()?;
    let (function, count) = match statement.name {
        "selp" => (lanewise(|[a, b, c, _]| if c & 1 != 0 { a } else { b }), 3),
        "cvt" => convert::decode(statement, of)?,
        "cvta" => {
            let window = space(statement).window();
            let step = if statement.flag("to") { window.wrapping_neg() } else { window };
            (lanewise(move |[a, ..]| a.wrapping_add(step)), 1)
        }
        _ if of.is_integer() => integer::decode(statement, of)?,
        _ => float::decode(statement, of)?,
    };
    let to = statement.register()?;
    let sources: Result<Vec<_>> = (0..count).map(|_| statement.register()).collect();
    Ok(compute(statement, to, &sources?, function))
}

fn compute(statement: &Statement, to: Register, sources: &[Register], function: Function) -> Op {
    let from = [0, 1, 2, 3].map(|at| sources.get(at).copied().unwrap_or(statement.constants[0]));
    Op::Compute { to, from, function }
}

fn copy(statement: &mut Statement) -> Result<Op> {
    let bits = statement.next_type()?.bits();
    let (to, from) = (statement.any_vector()?, statement.any_vector()?);
    Ok(match (&to[..], &from[..]) {
        (&[to], &[from]) if bits == 32 => Op::Move32 { to, from },
        (&[to], [_]) => compute(statement, to, &from, lanewise(|[a, ..]| a)),
        (&[to], [_, _] | [_, _, _, _]) => {
            let part = bits / from.len() as u32;
            let mask = Type::Unsigned(part).width().mask;
            let pack = move |parts: [u64; 4]| {
                parts.iter().rfold(0, |whole, bits| whole << part | bits & mask)
            };
            compute(statement, to, &from, lanewise(pack))
        }
        (_, &[from]) => Op::Unpack { bits: bits / to.len() as u32, to, from },
        _ => return Err(statement.unknown()),
    })
}

pub fn space(statement: &mut Statement) -> Space {
    let parse = |name| match name {
        "global" => Some(Space::Global),
        "shared" | "shared::cta" | "shared::cluster" => Some(Space::Shared),
        "local" => Some(Space::Local),
        "const" => Some(Space::Const),
        "param" => Some(Space::Param),
        _ => None,
    };
    statement.modifier(parse).unwrap_or(Space::Generic)
}

/// Takes the modifiers that only steer caches, and the policy that is then the last operand.
pub fn ignore_cache_hints(statement: &mut Statement) {
    if statement.flag("L2::cache_hint") {
        statement.operands.pop_back();
    }
    statement.modifiers.retain(|name| {
        !matches!(*name, "ca" | "cg" | "cs" | "nc" | "lu" | "wb" | "wt")
            && !name.starts_with("L1::")
            && !name.starts_with("L2::")
    });
}

fn access(statement: &mut Statement) -> Result<Op> {
    ignore_cache_hints(statement);
    let is_poll = statement.one_of(&["volatile", "relaxed", "acquire", "release", "acq_rel"])
        == Some("acquire");
    statement.flag("gpu");
    let (space, element) = (space(statement), statement.next_type()?);
    let length = statement.one_of(&["v2", "v4"]).map_or(1, |name| if name == "v2" { 2 } else { 4 });
    if statement.name == "ld" {
        let registers = statement.vector(length)?;
        let access = Access { space, element, registers, address: statement.address()? };
        return Ok(if is_poll { Op::Poll(access) } else { Op::Load(access) });
    }
    ensure!(!matches!(space, Space::Const | Space::Param), "that space cannot be written");
    let old = if statement.name == "atom" { statement.register()? } else { SINK };
    let address = statement.address()?;
    let mut access = Access { space, element, address, registers: statement.vector(length)? };
    if statement.name == "st" {
        return Ok(Op::Store(access));
    }
    let combine: fn(u64, [u64; 2]) -> u64 =
        match statement.one_of(&["and", "or", "xor", "add", "cas"]) {
            Some("and") => |a, [b, _]| a & b,
            Some("or") => |a, [b, _]| a | b,
            Some("xor") => |a, [b, _]| a ^ b,
            Some("add") if element.is_integer() => |a, [b, _]| a.wrapping_add(b),
            Some("cas") => {
                access.registers.extend(statement.vector(1)?);
                |a, [expected, new]| if a == expected { new } else { a }
            }
            _ => return Err(statement.unknown()),
        };
    Ok(Op::Atomic { access, old, combine })
}

fn vote(statement: &mut Statement) -> Result<Vote> {
    statement.next_type()?;
    match statement.one_of(&["any", "or", "all", "and", "ballot"]) {
        Some("any" | "or") => Ok(Vote::Any),
        Some("all" | "and") => Ok(Vote::All),
        Some(_) => Ok(Vote::Ballot),
        None => Err(statement.unknown()),
    }
}

fn barrier(statement: &mut Statement) -> Result<Op> {
    statement.flag("cta");
    let kind = statement.one_of(&["sync", "arrive", "red"]).ok_or_else(|| statement.unknown())?;
    let to = (kind == "red").then(|| statement.register()).transpose()?;
    let id = statement.register()?;
    let has_count = statement.operands.len() > usize::from(to.is_some());
    let threads = has_count.then(|| statement.register()).transpose()?;
    let reduction = match to {
        Some(to) => Some((to, vote(statement)?, statement.predicate()?)),
        None => None,
    };
    Ok(Op::Barrier(Barrier { id, threads, waits: kind != "arrive", reduction }))
}

fn shuffle(statement: &mut Statement) -> Result<Op> {
    statement.require(&["b32"])?;
    let mode = match statement.one_of(&["up", "down", "bfly", "idx"]) {
        Some("up") => ShuffleMode::Up,
        Some("down") => ShuffleMode::Down,
        Some("bfly") => ShuffleMode::Butterfly,
        Some(_) => ShuffleMode::Index,
        None => return Err(statement.unknown()),
    };
    let (to, is_in_range) = statement.pair()?;
    let (from, lane, clamp) = (statement.register()?, statement.register()?, statement.register()?);
    Ok(Op::Shuffle(Shuffle { mode, to, is_in_range, from, lane, clamp }))
}
