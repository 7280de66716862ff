//! Decodes the instructions of tensor cores, and the asynchronous copies that feed them.

use super::decode::{ignore_cache_hints, space};
use super::instruction::{
    CpAsync, CpAsyncSource, MapField, Matrices, Mma, Op, Queue, SINK, Space, TmaTile, Wgmma,
    WgmmaOperand,
};
use super::statement::{Operand, Statement};
use super::types::Type;
use crate::{Result, ensure};

pub fn decode(statement: &mut Statement) -> Result<Op> {
    let name = statement.name;
    match name {
        "cp" => return copy(statement),
        "mbarrier" => return mbarrier(statement),
        "tensormap" if statement.flag("replace") => return replace(statement),
        _ => statement.require(&["sync"])?,
    }
    match name {
        "ldmatrix" | "stmatrix" => matrices(statement),
        "mma" => mma(statement),
        "wgmma" if statement.flag("fence") => Ok(Op::WgmmaFence),
        "wgmma" if statement.flag("mma_async") => wgmma(statement),
        "wgmma" => group(statement, Queue::Wgmma),
        "tensormap" => {
            statement.require(&["cp_fenceproxy", "global", "tensormap::generic", "release"])?;
            statement.one_of(&["cta", "gpu", "sys"]);
            require_shared(statement)?;
            let (to, from) = (statement.address()?, statement.address()?);
            ensure!(statement.immediate()? == 128, "a tensor map has 128 bytes");
            Ok(Op::TensorMapCopy { to, from })
        }
        "setmaxnreg" if statement.one_of(&["inc", "dec"]).is_some() => {
            statement.require(&["u32"])?;
            let count = statement.immediate()?;
            ensure!(count % 8 == 0 && (24..=256).contains(&count), "{count} registers are illegal");
            Ok(Op::Nothing)
        }
        _ => Err(statement.unknown()),
    }
}

fn require_shared(statement: &mut Statement) -> Result<()> {
    ensure!(space(statement) == Space::Shared, "only the form with .shared is known");
    Ok(())
}

fn group(statement: &mut Statement, queue: Queue) -> Result<Op> {
    if statement.flag("commit_group") {
        return Ok(Op::Commit(queue));
    }
    statement.require(&["wait_group"])?;
    Ok(Op::Wait(queue, statement.immediate()?))
}

fn copy(statement: &mut Statement) -> Result<Op> {
    statement.require(&["async"])?;
    ignore_cache_hints(statement);
    if statement.flag("bulk") {
        if statement.flag("tensor") {
            return tma(statement);
        }
        statement.flag("read");
        return group(statement, Queue::TmaStore);
    }
    if statement.flag("wait_all") {
        return Ok(Op::CpAsyncWaitAll);
    }
    if !statement.flag("global") {
        return group(statement, Queue::CpAsync);
    }
    require_shared(statement)?;
    let (to, from) = (statement.address()?, statement.address()?);
    let Operand::Immediate { register: whole, value: bytes @ (4 | 8 | 16) } =
        statement.operand()?
    else {
        return Err("it copies 4, 8 or 16 bytes".into());
    };
    let source = match statement.operands.front() {
        Some(Operand::Register { is_predicate: true, .. } | Operand::Negated(_)) => {
            CpAsyncSource::IgnoredIf(statement.predicate()?)
        }
        _ => CpAsyncSource::Bytes(statement.optional_register()?.unwrap_or(whole)),
    };
    Ok(Op::CpAsync(CpAsync { to, from, bytes: bytes as usize, source }))
}

fn tma(statement: &mut Statement) -> Result<Op> {
    let rank = statement.modifier(|name| name.strip_suffix('d')?.parse().ok());
    let rank = rank.ok_or_else(|| statement.unknown())?;
    statement.flag("tile");
    let is_load = space(statement) == Space::Shared;
    if is_load {
        statement.require(&["global", "mbarrier::complete_tx::bytes"])?;
        let (shared, (map, coordinates)) = (statement.address()?, statement.tensor_address(rank)?);
        let tile = TmaTile { map, coordinates, shared };
        return Ok(Op::TmaLoad { tile, barrier: statement.address()? });
    }
    require_shared(statement)?;
    statement.require(&["bulk_group"])?;
    let ((map, coordinates), shared) = (statement.tensor_address(rank)?, statement.address()?);
    Ok(Op::TmaStore(TmaTile { map, coordinates, shared }))
}

fn mbarrier(statement: &mut Statement) -> Result<Op> {
    require_shared(statement)?;
    statement.require(&["b64"])?;
    statement.one_of(&["acquire", "release"]);
    statement.flag("cta");
    let [zero, one] = statement.constants;
    if statement.flag("init") {
        return Ok(Op::MbarrierInit {
            barrier: statement.address()?,
            count: statement.register()?,
        });
    }
    if statement.flag("try_wait") {
        statement.require(&["parity"])?;
        let (done, barrier) = (statement.register()?, statement.address()?);
        return Ok(Op::MbarrierTryWait { done, barrier, parity: statement.register()? });
    }
    let (arrives, expects) = (statement.flag("arrive"), statement.flag("expect_tx"));
    ensure!(!arrives || statement.register()? == SINK, "only the form with no state is known");
    let barrier = statement.address()?;
    let (arrivals, expected_bytes) = match (arrives, expects) {
        (true, false) => (statement.optional_register()?.unwrap_or(one), zero),
        (true, true) => (one, statement.register()?),
        (false, true) => (zero, statement.register()?),
        (false, false) => return Err(statement.unknown()),
    };
    Ok(Op::Mbarrier { barrier, expected_bytes, arrivals })
}

fn replace(statement: &mut Statement) -> Result<Op> {
    statement.require(&["tile", "b1024"])?;
    require_shared(statement)?;
    let (map, bits) = (statement.address()?, statement.next_type()?.bits());
    let name = statement.modifiers.pop().unwrap_or_default();
    let mut dim = |count| match statement.immediate()? {
        dim if dim < count => Ok(dim as usize),
        dim => Err(format!("a tensor map has no {name} {dim}")),
    };
    let field = match (name, bits) {
        ("global_address", 64) => MapField::GlobalAddress,
        ("global_stride", 64) => MapField::GlobalStride(dim(4)?),
        ("global_dim", 32) => MapField::GlobalDim(dim(5)?),
        ("box_dim", 32) => MapField::BoxDim(dim(5)?),
        ("element_stride", 32) => MapField::ElementStride(dim(5)?),
        ("rank", 32) => MapField::Rank,
        ("elemtype", 32) => MapField::ElementType,
        ("swizzle_mode", 32) => MapField::Swizzle,
        ("interleave_layout", 32) => MapField::Interleave,
        ("fill_mode", 32) => MapField::Fill,
        _ => return Err(statement.unknown()),
    };
    Ok(Op::TensorMapReplace { map, field, value: statement.register()? })
}

fn matrices(statement: &mut Statement) -> Result<Op> {
    statement.require(&["m8n8", "b16"])?;
    require_shared(statement)?;
    let count = statement.modifier(|name| name.strip_prefix('x')?.parse().ok());
    let count =
        count.filter(|count| [1, 2, 4].contains(count)).ok_or_else(|| statement.unknown())?;
    let transposes = statement.flag("trans");
    Ok(if statement.name == "ldmatrix" {
        let registers = statement.vector(count)?;
        Op::LoadMatrix(Matrices { registers, row: statement.address()?, transposes })
    } else {
        let row = statement.address()?;
        Op::StoreMatrix(Matrices { registers: statement.vector(count)?, row, transposes })
    })
}

/// M, N and the bytes along K; then the accumulators' type, and those of A and B.
fn shape_and_types(statement: &mut Statement) -> Result<([usize; 3], Type, [Type; 2])> {
    let shape = |name: &str| {
        let (m, rest) = name.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        Some([m.parse::<usize>().ok()?, n.parse().ok()?, k.parse().ok()?])
    };
    let [m, n, k] = statement.modifier(shape).ok_or_else(|| statement.unknown())?;
    let (d, a, b) = (statement.next_type()?, statement.next_type()?, statement.next_type()?);
    let is_int8 = |of| matches!(of, Type::Signed(8) | Type::Unsigned(8));
    let is_known = match a {
        Type::F16 | Type::Bf16 | Type::Tf32 => b == a && d == Type::F32,
        Type::F64 => b == a && d == a && statement.name == "mma",
        Type::E4m3 | Type::E5m2 => matches!(b, Type::E4m3 | Type::E5m2) && d == Type::F32,
        _ => is_int8(a) && is_int8(b) && d == Type::Signed(32),
    };
    ensure!(is_known, "its types are unknown");
    Ok(([m, n, k * a.bytes()], d, [a, b]))
}

fn mma(statement: &mut Statement) -> Result<Op> {
    statement.require(&["row", "col"])?;
    let ([m, n, k_bytes], accumulator, types) = shape_and_types(statement)?;
    let is_known = m == 16 && matches!(k_bytes, 16 | 32)
        || (m, k_bytes) == (8, 16) && accumulator.is_integer();
    ensure!(n == 8 && is_known, "its shape is unknown");
    ensure!(statement.next_type()? == accumulator, "its types are unknown");
    let register_bytes = types[0].bytes().max(4);
    let (d, a) = (statement.vector(m / 4)?, statement.vector(m * k_bytes / 32 / register_bytes)?);
    let (b, c) = (statement.vector(k_bytes / 4 / register_bytes)?, statement.vector(m / 4)?);
    Ok(Op::Mma(Mma { types, d, a, b, c }))
}

fn wgmma(statement: &mut Statement) -> Result<Op> {
    let ([m, n, k_bytes], accumulator, types) = shape_and_types(statement)?;
    let n_step = if accumulator.is_integer() && n > 24 { 16 } else { 8 };
    let is_legal = m == 64 && k_bytes == 32 && n % n_step == 0 && (8..=256).contains(&n);
    ensure!(is_legal, "its shape is illegal");
    let accumulators = statement.vector(n / 2)?;
    let a = statement.is_at_vector().then(|| statement.vector(4)).transpose()?;
    let a_descriptor = if a.is_none() { statement.register()? } else { SINK };
    let (b_descriptor, accumulates) = (statement.register()?, statement.predicate()?);
    if !accumulator.is_integer() {
        let scales = [statement.immediate()?, statement.immediate()?];
        ensure!(scales == [1, 1], "negated operands are not emulated");
    }
    let mut shared = |descriptor| -> Result<_> {
        let is_mn_major = types[0].bits() == 16 && statement.immediate()? != 0;
        Ok(WgmmaOperand::Shared { descriptor, is_mn_major })
    };
    let a = a.map_or_else(|| shared(a_descriptor), |a| Ok(WgmmaOperand::Registers(a)))?;
    Ok(Op::Wgmma(Wgmma { types, accumulators, a, b: shared(b_descriptor)?, accumulates }))
}
