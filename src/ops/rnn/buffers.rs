//! The tensors that an RNN keeps for itself, in scratch or in the workspace.

use super::Cell;
use super::tensors::Shape;
use crate::codegen::{Axis, Element, Index, View};
use crate::desc::{DataType, MemoryDesc};
use crate::error::{Error, Result};
use crate::kernels::Planner;
use crate::plan::{SCRATCH_ALIGNMENT, Slot};

/// Rows start on a multiple of this many elements, so that all steps are aligned alike.
pub const ROW_GRANULE: i64 = 16;
const STEP_DIM: usize = 2;

/// Some cells: every direction and sample of some layers and steps.
#[derive(Clone)]
pub struct At {
    pub layer: Index,
    pub direction: Index,
    pub step: Index,
    pub sample: Axis,
}

impl At {
    pub fn new(shape: &Shape, layer: impl Into<Index>, step: impl Into<Index>) -> Self {
        let [direction, sample] = [shape.directions, shape.batch].map(Axis::new);
        Self { layer: layer.into(), direction: direction.into(), step: step.into(), sample }
    }

    /// Where these cells leave their state.
    pub fn next(&self) -> Self {
        Self { step: self.step.clone() + 1, ..self.clone() }
    }

    pub fn previous(&self) -> Self {
        Self { step: self.step.clone() - 1, ..self.clone() }
    }

    pub fn in_direction(&self, direction: i64) -> Self {
        Self { direction: direction.into(), ..self.clone() }
    }

    /// The indices of a tensor that has layers and directions first.
    pub fn of_layer(&self, inner: impl IntoIterator<Item = Index>) -> Vec<Index> {
        [self.layer.clone(), self.direction.clone()].into_iter().chain(inner).collect()
    }
}

/// Which cells have a place of their own in a buffer. The others take turns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Span {
    Step,
    Layer,
    StepOfEachLayer,
    All,
}

/// Has the dims layer, direction, step, sample, gate and channel.
#[derive(Clone)]
pub struct Buffer(View);

impl Buffer {
    pub fn gate(&self, at: &At, gate: impl Into<Index>, channel: Axis) -> Element {
        self.0.at(at.of_layer([at.step.clone(), at.sample.into(), gate.into(), channel.into()]))
    }

    pub fn at(&self, at: &At, channel: Axis) -> Element {
        self.gate(at, 0, channel)
    }

    /// What moves all of its elements on by `steps`, in a repeat.
    pub fn advance(&self, steps: i64) -> (Slot, i64) {
        let Self(view) = self;
        (view.slot, steps * view.blocking.strides[STEP_DIM] * (view.data_type.bits() / 8))
    }
}

/// Lays buffers out, each in scratch of its own or one after another in the workspace.
pub struct Allocator<'p, 'a> {
    shape: Shape,
    planner: Option<&'p mut Planner<'a>>,
    workspace_bytes: i64,
}

impl<'p, 'a> Allocator<'p, 'a> {
    pub fn in_scratch(shape: &Shape, planner: &'p mut Planner<'a>) -> Self {
        Self { shape: *shape, planner: Some(planner), workspace_bytes: 0 }
    }

    pub fn in_workspace(shape: &Shape) -> Self {
        Self { shape: *shape, planner: None, workspace_bytes: 0 }
    }

    /// With `gates` rows of `channels` for each sample. No gates make it empty.
    pub fn gates(&mut self, of: DataType, span: Span, gates: i64, channels: i64) -> Result<Buffer> {
        self.buffer(of, span, [self.shape.steps, gates, channels])
    }

    /// With a row before the first step, and one after each.
    pub fn states(
        &mut self,
        of: DataType,
        span: Span,
        gates: i64,
        channels: i64,
    ) -> Result<Buffer> {
        self.buffer(of, span, [self.shape.steps + 1, gates, channels])
    }

    fn buffer(&mut self, data_type: DataType, span: Span, sizes: [i64; 3]) -> Result<Buffer> {
        let [steps, gates, channels] = sizes;
        let Shape { layers, directions, batch, .. } = self.shape;
        let dims = [layers, directions, steps, batch, gates, channels];
        let too_large = || Error::OutOfMemory(format!("a buffer of dims {dims:?} is too large"));
        let has_layers = matches!(span, Span::StepOfEachLayer | Span::All);
        let has_steps = matches!(span, Span::Layer | Span::All);
        let mut view = View::dense(
            Slot::Workspace { offset: self.workspace_bytes as usize },
            data_type,
            &dims,
        );
        let mut elements = (channels as u64).next_multiple_of(ROW_GRANULE as u64) as i64;
        for (dim, is_kept) in
            [has_layers, true, has_steps, true, true].into_iter().enumerate().rev()
        {
            view.blocking.strides[dim] = if is_kept { elements } else { 0 };
            let count = if is_kept { dims[dim] } else { 1 };
            elements = elements.checked_mul(count).ok_or_else(too_large)?;
        }
        // An offset of 0 would give the first step kernels of its own.
        let (element_bytes, lead) = (data_type.bits() / 8, SCRATCH_ALIGNMENT as i64);
        let start = self.workspace_bytes + lead;
        let end = elements.checked_mul(element_bytes).and_then(|bytes| bytes.checked_add(start));
        let end = end.filter(|end| (0..1 << 59).contains(end)).ok_or_else(too_large)?;
        view.offset = lead / element_bytes;
        match &mut self.planner {
            Some(planner) => view.slot = planner.scratch(DataType::U8, &[end])?.slot,
            None => self.workspace_bytes = (end + lead - 1) / lead * lead,
        }
        Ok(Buffer(view))
    }
}

/// What a forward pass computes from, and in training leaves for the backward pass.
pub struct Saved {
    /// src_layer, for each direction.
    pub input: Buffer,
    pub attention: Buffer,
    pub states: Buffer,
    /// An LSTM's cell states.
    pub memories: Buffer,
    /// Each gate before its activation. At first, only the share of the layer's input and bias.
    pub sums: Buffer,
    /// The operand of a cell's second GEMM: the state after its reset, or before its projection.
    pub inner: Buffer,
}

impl Saved {
    pub fn new(cell: Cell, allocator: &mut Allocator) -> Result<Self> {
        let Shape { input, hidden, state, first_state, has_projection, data_type, .. } =
            allocator.shape;
        let is_training = allocator.planner.is_none();
        let kept = |otherwise| if is_training { Span::All } else { otherwise };
        let (real, is_lstm) = (DataType::F32, cell == Cell::Lstm);
        let has_inner = has_projection || cell.resets_first();
        Ok(Self {
            input: allocator.gates(data_type, Span::Layer, 1, input)?,
            attention: allocator.gates(real, Span::Layer, cell.has_attention().into(), 1)?,
            states: allocator.states(data_type, Span::All, 1, state.max(first_state))?,
            memories: allocator.states(
                real,
                kept(Span::StepOfEachLayer),
                is_lstm.into(),
                hidden,
            )?,
            sums: allocator.gates(real, kept(Span::Layer), cell.biases(), hidden)?,
            inner: allocator.gates(
                data_type,
                kept(Span::StepOfEachLayer),
                has_inner.into(),
                hidden,
            )?,
        })
    }

    pub fn buffers(&self) -> [&Buffer; 6] {
        [&self.input, &self.attention, &self.states, &self.memories, &self.sums, &self.inner]
    }

    pub fn workspace(cell: Cell, shape: &Shape) -> Result<MemoryDesc> {
        let mut allocator = Allocator::in_workspace(shape);
        Self::new(cell, &mut allocator)?;
        MemoryDesc::row_major(&[allocator.workspace_bytes], DataType::U8)
    }
}
