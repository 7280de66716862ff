//! Decoded instructions.

use super::types::{Function, Type};

/// An index into a warp's registers.
pub type Register = usize;

/// The operand `_`.
pub const SINK: Register = 0;

#[derive(Clone)]
pub struct Instruction {
    pub op: Op,
    pub guard: Option<Predicate>,
    pub convergence: Convergence,
    /// Of a warp's diverged paths, the one at the lowest rank runs first.
    pub rank: usize,
    pub line: usize,
    pub opcode: String,
}

#[derive(Clone, Copy)]
pub struct Predicate {
    pub register: Register,
    pub is_negated: bool,
}

/// The lanes that must reach an instruction together.
#[derive(Clone, Copy)]
pub enum Convergence {
    None,
    /// `.aligned`.
    Warp,
    /// `.sync` with a member mask.
    Members(Register),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Generic,
    Global,
    Shared,
    Local,
    Const,
    Param,
}

impl Space {
    /// Where its addresses start among the generic ones.
    pub fn window(self) -> u64 {
        match self {
            Self::Generic | Self::Global => 0,
            other => (other as u64) << 40,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Address {
    pub base: Register,
    pub offset: u64,
}

#[derive(Clone)]
pub struct Access {
    pub space: Space,
    pub address: Address,
    pub element: Type,
    pub registers: Vec<Register>,
}

#[derive(Clone)]
pub enum Op {
    /// One that the emulator cannot run, and why. It fails every launch, even if it is not reached.
    Invalid(String),
    /// Fences, prefetches and cache policies.
    Nothing,
    Compute {
        to: Register,
        from: [Register; 4],
        function: Function,
    },
    Move32 {
        to: Register,
        from: Register,
    },
    Unpack {
        to: Vec<Register>,
        from: Register,
        bits: u32,
    },
    Load(Access),
    /// A load by which a work-group waits for others.
    Poll(Access),
    Store(Access),
    /// The access's registers are the operands. Only a compare-and-swap has two.
    Atomic {
        access: Access,
        old: Register,
        combine: fn(u64, [u64; 2]) -> u64,
    },
    Branch(usize),
    Exit,
    Trap,

    Shuffle(Shuffle),
    Vote {
        to: Register,
        mode: Vote,
        from: Predicate,
    },
    Elect {
        leader: Register,
        is_leader: Register,
    },
    Barrier(Barrier),
    MbarrierInit {
        barrier: Address,
        count: Register,
    },
    Mbarrier {
        barrier: Address,
        expected_bytes: Register,
        arrivals: Register,
    },
    MbarrierTryWait {
        done: Register,
        barrier: Address,
        parity: Register,
    },

    CpAsync(CpAsync),
    Commit(Queue),
    /// Until at most this many committed groups are pending.
    Wait(Queue, u64),
    CpAsyncWaitAll,
    TensorMapReplace {
        map: Address,
        field: MapField,
        value: Register,
    },
    TensorMapCopy {
        to: Address,
        from: Address,
    },
    TmaLoad {
        tile: TmaTile,
        barrier: Address,
    },
    TmaStore(TmaTile),

    LoadMatrix(Matrices),
    StoreMatrix(Matrices),
    Mma(Mma),
    WgmmaFence,
    Wgmma(Wgmma),
}

/// The asynchronous operations that complete in committed groups.
#[derive(Clone, Copy)]
pub enum Queue {
    CpAsync,
    TmaStore,
    Wgmma,
}

#[derive(Clone, Copy)]
pub enum ShuffleMode {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone)]
pub struct Shuffle {
    pub mode: ShuffleMode,
    pub to: Register,
    pub is_in_range: Register,
    pub from: Register,
    pub lane: Register,
    pub clamp: Register,
}

#[derive(Clone, Copy)]
pub enum Vote {
    Any,
    All,
    Ballot,
}

#[derive(Clone)]
pub struct Barrier {
    pub id: Register,
    /// All of the work-group, if none is given.
    pub threads: Option<Register>,
    pub waits: bool,
    pub reduction: Option<(Register, Vote, Predicate)>,
}

#[derive(Clone)]
pub struct CpAsync {
    pub to: Address,
    pub from: Address,
    pub bytes: usize,
    pub source: CpAsyncSource,
}

/// How much is read. The rest of the target gets zeros.
#[derive(Clone, Copy)]
pub enum CpAsyncSource {
    Bytes(Register),
    IgnoredIf(Predicate),
}

#[derive(Clone, Copy)]
pub enum MapField {
    GlobalAddress,
    Rank,
    ElementType,
    Swizzle,
    Interleave,
    Fill,
    GlobalDim(usize),
    BoxDim(usize),
    ElementStride(usize),
    GlobalStride(usize),
}

#[derive(Clone)]
pub struct TmaTile {
    pub map: Address,
    pub coordinates: Vec<Register>,
    pub shared: Address,
}

#[derive(Clone)]
pub struct Matrices {
    pub registers: Vec<Register>,
    pub row: Address,
    pub transposes: bool,
}

#[derive(Clone)]
pub struct Mma {
    pub types: [Type; 2],
    pub d: Vec<Register>,
    pub a: Vec<Register>,
    pub b: Vec<Register>,
    pub c: Vec<Register>,
}

#[derive(Clone)]
pub struct Wgmma {
    pub types: [Type; 2],
    pub accumulators: Vec<Register>,
    pub a: WgmmaOperand,
    pub b: WgmmaOperand,
    pub accumulates: Predicate,
}

#[derive(Clone)]
pub enum WgmmaOperand {
    Registers(Vec<Register>),
    Shared { descriptor: Register, is_mn_major: bool },
}
