//! A recurrent network's parameters.

use crate::abi::dnnl_rnn_flags_t;
use crate::c_enum;
use crate::desc::{EltwiseAlgorithm, Float};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rnn {
    pub cell: Cell,
    pub direction: Direction,
    /// A vanilla cell's.
    pub activation: Option<Activation>,
    pub flags: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Activation {
    pub algorithm: EltwiseAlgorithm,
    pub alpha: Float,
    pub beta: Float,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cell {
    Vanilla,
    Lstm,
    Gru,
    LbrGru,
    Augru,
    LbrAugru,
}

c_enum!(Cell: dnnl_alg_kind_t, "a kind of cell" {
    Vanilla = dnnl_vanilla_rnn,
    Lstm = dnnl_vanilla_lstm,
    Gru = dnnl_vanilla_gru,
    LbrGru = dnnl_lbr_gru,
    Augru = dnnl_vanilla_augru,
    LbrAugru = dnnl_lbr_augru,
});

impl Cell {
    pub fn gates(self) -> i64 {
        match self {
            Self::Vanilla => 1,
            Self::Lstm => 4,
            _ => 3,
        }
    }

    /// Where the GEMM comes before the reset, it has a bias of its own.
    pub fn biases(self) -> i64 {
        self.gates() + i64::from(self.is_linear_before_reset())
    }

    pub fn is_linear_before_reset(self) -> bool {
        matches!(self, Self::LbrGru | Self::LbrAugru)
    }

    pub fn resets_first(self) -> bool {
        matches!(self, Self::Gru | Self::Augru)
    }

    pub fn has_attention(self) -> bool {
        matches!(self, Self::Augru | Self::LbrAugru)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    LeftToRight,
    RightToLeft,
    Concat,
    Sum,
}

c_enum!(Direction: dnnl_rnn_direction_t, "a direction" {
    LeftToRight = dnnl_unidirectional_left2right,
    RightToLeft = dnnl_unidirectional_right2left,
    Concat = dnnl_bidirectional_concat,
    Sum = dnnl_bidirectional_sum,
});

impl Direction {
    pub fn count(self) -> i64 {
        if matches!(self, Self::Concat | Self::Sum) { 2 } else { 1 }
    }
}

pub const OVERWRITE: u32 = dnnl_rnn_flags_t::dnnl_rnn_flags_diff_weights_overwrite.0 as u32;

impl Rnn {
    pub fn overwrites_gradients(&self) -> bool {
        self.flags & OVERWRITE != 0
    }
}
