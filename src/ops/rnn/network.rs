//! What both passes know of a network: its buffers and weights, and the cell at a point of them.

use super::buffers::{Allocator, At, Saved};
use super::cells::{Blend, Lstm, Reset};
use super::quantization::Coding;
use super::tensors::Shape;
use super::weights::Weights;
use super::{Direction, Rnn};
use crate::codegen::{Axis, Element, Expr, Index, View};
use crate::desc::{ArgId, DataType, arg};
use crate::error::Result;
use crate::kernels::Precision;
use crate::ops::{Lowering, Problem};

/// A GRU's gates, and the sum that a linear-before-reset one resets.
pub const UPDATE: i64 = 0;
pub const RESET: i64 = 1;
pub const CANDIDATE: i64 = 2;
pub const LINEAR: i64 = 3;

pub struct Network<'a> {
    pub rnn: &'a Rnn,
    pub shape: Shape,
    pub saved: Saved,
    pub coding: Coding,
    pub layer_weights: Weights,
    pub state_weights: Weights,
    pub projection: Option<Weights>,
    problem: &'a Problem,
}

impl<'a> Network<'a> {
    pub fn new<'p: 'a>(rnn: &'a Rnn, lowering: &mut Lowering<'p>) -> Result<Self> {
        let (problem, shape) = (lowering.problem, Shape::of(lowering.problem)?);
        // Tensor cores read f32 as tf32 where it lies. Any narrower type is a copy in each step.
        if shape.data_type == DataType::F32 && lowering.precision != Precision::Exact {
            lowering.precision = Precision::Tf32;
        }
        let saved = match problem.desc(arg::WORKSPACE) {
            Some(_) => Saved::new(rnn.cell, &mut Allocator::in_workspace(&shape))?,
            None => Saved::new(rnn.cell, &mut Allocator::in_scratch(&shape, lowering))?,
        };
        let coding = Coding::of(&problem.attr);
        let layer_weights = Weights::new(lowering, arg::WEIGHTS_LAYER, 1, None)?;
        let state_weights =
            Weights::new(lowering, arg::WEIGHTS_ITER, shape.steps, Some(&layer_weights))?;
        let projection = shape
            .has_projection
            .then(|| Weights::new(lowering, arg::WEIGHTS_PROJECTION, shape.steps, None))
            .transpose()?;
        Ok(Self { rnn, shape, saved, coding, layer_weights, state_weights, projection, problem })
    }

    pub fn has(&self, id: ArgId) -> bool {
        self.problem.desc(id).is_some()
    }

    /// An element of one of the caller's tensors, unless that is absent.
    pub fn argument(&self, id: ArgId, indices: Vec<Index>) -> Option<Element> {
        self.problem.desc(id).map(|desc| View::argument(id, desc).at(indices))
    }

    /// An element of src_iter or its like.
    pub fn of_cells(&self, id: ArgId, at: &At, channel: Axis) -> Option<Element> {
        self.argument(id, at.of_layer([at.sample.into(), channel.into()]))
    }

    /// An element of the bias or its like.
    pub fn of_gate(&self, id: ArgId, at: &At, gate: Index, channel: Axis) -> Option<Element> {
        self.argument(id, at.of_layer([gate, channel.into()]))
    }

    /// An element of src_layer or its like, whose time is `at`'s step.
    pub fn of_sequence(&self, id: ArgId, at: &At, channel: Index) -> Option<Element> {
        self.argument(id, vec![at.step.clone(), at.sample.into(), channel])
    }

    /// For each direction, the cells that work on the time that is `at`'s step.
    pub fn directions(&self, at: &At) -> Vec<At> {
        let cells = |direction| {
            let is_reversed = direction == 1 || self.rnn.direction == Direction::RightToLeft;
            let last = Index::from(self.shape.steps - 1);
            let step = if is_reversed { last - &at.step } else { at.step.clone() };
            At { step, ..at.in_direction(direction) }
        };
        (0..self.shape.directions).map(cells).collect()
    }

    /// Where a direction's channel is in dst_layer.
    pub fn output_channel(&self, direction: usize, channel: Axis) -> Index {
        let is_second_half = direction == 1 && self.rnn.direction == Direction::Concat;
        channel + if is_second_half { self.shape.state } else { 0 }
    }

    /// Axes over a state's `channels` and a gate's. Where they are one, stores share a launch.
    pub fn state_and_hidden_axes(&self, channels: i64) -> (Axis, Axis) {
        let hidden = Axis::new(self.shape.hidden);
        (if channels == hidden.extent { hidden } else { Axis::new(channels) }, hidden)
    }

    /// What the cells of one layer read from below.
    pub fn layer_input(&self, at: &At, channel: Axis) -> Element {
        match at.layer.constant() {
            0 => self.saved.input.at(at, channel),
            layer => self.saved.states.at(&At { layer: (layer - 1).into(), ..at.next() }, channel),
        }
    }

    pub fn sum(&self, at: &At, gate: i64, channel: Axis) -> Expr {
        self.saved.sums.gate(at, gate, channel).load()
    }

    pub fn old_state(&self, at: &At, channel: Axis) -> Expr {
        self.coding.read(&self.saved.states.at(at, channel))
    }

    pub fn lstm(&self, at: &At, channel: Axis, sums: [Expr; 4]) -> Lstm {
        let peephole = |which: i64| self.of_gate(arg::WEIGHTS_PEEPHOLE, at, which.into(), channel);
        let peepholes: Vec<Expr> = (0..3).filter_map(peephole).map(|it| it.load()).collect();
        Lstm::new(sums, self.saved.memories.at(at, channel).load(), peepholes.try_into().ok())
    }

    pub fn blend(&self, at: &At, channel: Axis, update: Expr, candidate: Expr) -> Blend {
        // Without attention its buffer is empty, and so reads as zero.
        let attention = self.saved.attention.at(at, Axis::new(1)).load();
        Blend::new(update, candidate, self.old_state(at, channel), attention)
    }

    pub fn linear_before_reset(&self, at: &At, channel: Axis, sums: [Expr; 4]) -> (Reset, Blend) {
        let [update, reset, candidate, linear] = sums;
        let reset = Reset::new(reset, linear);
        let blend = self.blend(at, channel, update, candidate + &reset.value);
        (reset, blend)
    }
}

pub fn total(terms: impl IntoIterator<Item = Expr>) -> Expr {
    terms.into_iter().reduce(|sum, term| sum + term).unwrap_or_else(|| 0.0.into())
}

/// An absent tensor reads as zero.
pub fn load_or_zero(element: Option<Element>) -> Expr {
    total(element.map(|element| element.load()))
}
