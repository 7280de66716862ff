//! The backward pass. Steps run last to first and leave the gradients of their gates' sums. The
//! gradients of a layer's weights and input then take one GEMM each.

use std::ops::Range;

use super::Cell;
use super::buffers::{Allocator, At, Buffer, Span};
use super::cells::{BlendGradients, PEEPHOLES, Reset};
use super::network::{CANDIDATE, LINEAR, Network, RESET, UPDATE, load_or_zero, total};
use super::tensors::gradient;
use super::waves::{self, Pass};
use super::weights::Weights;
use crate::codegen::{Axis, Element, Expr, Index, Rewrite, Store};
use crate::desc::{ArgId, DataType, arg};
use crate::error::Result;
use crate::kernels::Planner;
use crate::plan::Slot;

/// Each buffer holds the gradients of what it is named for.
struct Backward<'a> {
    net: &'a Network<'a>,
    /// Whether a step's last GEMM gives just what the cell of the step before needs.
    is_in_waves: bool,
    /// A layer's outputs. At the end, the first layer's has its inputs.
    sequence: Buffer,
    /// What one step hands to the one before it.
    state: Buffer,
    memory: Buffer,
    sums: Buffer,
    /// The old state's share of the sums. It differs only where the GEMM comes before the reset.
    recurrent: Buffer,
    projected: Buffer,
    unprojected: Buffer,
    /// Each cell's and channel's share.
    attention: Buffer,
}

pub fn lower(net: &Network, planner: &mut Planner) -> Result<()> {
    let (shape, pass) = (&net.shape, Backward::new(net, planner)?);
    planner.run(pass.gradients_in())?;
    if pass.is_in_waves {
        pass.run_cell(planner, &At::new(shape, shape.layers - 1, shape.steps - 1))?;
        waves::plan(planner, &pass, shape.layers, shape.steps - 1)?;
        pass.run_old_state(planner, &At::new(shape, Axis::new(shape.layers), 0))?;
    }
    for layer in (0..shape.layers).rev() {
        if !pass.is_in_waves {
            let last = At::new(shape, layer, shape.steps - 1);
            planner.repeat(shape.steps, pass.advances(), |planner| {
                pass.run_cell(planner, &last)?;
                pass.run_old_state(planner, &last)
            })?;
        }
        pass.weight_gradients(layer).into_iter().try_for_each(|store| planner.run([store]))?;
        if layer == 0 || !pass.is_in_waves {
            planner.run([pass.input_gradient(layer, 0..shape.steps)])?;
        }
    }
    planner.run(pass.gradients_out())?;
    planner.run(pass.attention_gradient())
}

/// Its step `n` takes the gradients of the `n`th last sums through their GEMM, whose epilogue is
/// the cell before. So a layer's last cell comes ahead of its steps, and its first GEMM after.
impl Pass for Backward<'_> {
    fn feed(&self, planner: &mut Planner, layer: i64, steps: Range<i64>) -> Result<()> {
        let shape = &self.net.shape;
        let (layer, last) = (shape.layers - 1 - layer, shape.steps - 1);
        let end = if steps.start == 0 { shape.steps } else { last - steps.start };
        planner.run([self.input_gradient(layer + 1, last - steps.end..end)])?;
        if steps.start == 0 { self.run_cell(planner, &At::new(shape, layer, last)) } else { Ok(()) }
    }

    fn walk(&self, planner: &mut Planner, layer: Index, first: Index, rounds: i64) -> Result<()> {
        let shape = &self.net.shape;
        // The layers' axis is turned round, so that it moves forward through memory.
        let turned = |index: Index, count: i64| {
            let axes = Expr::from(layer.clone()).axes().to_vec();
            let turn =
                |all: Rewrite, axis: Axis| all.walk(&[axis], Index::from(axis.extent - 1) - axis);
            Index::from(count - 1) - axes.into_iter().fold(Rewrite::default(), turn).index(&index)
        };
        let at = At::new(shape, turned(layer.clone(), shape.layers), turned(first, shape.steps));
        let channel = Axis::new(shape.hidden);
        planner.repeat(rounds, self.advances(), |planner| {
            planner.run_cell(self.old_state(&at, channel), channel, |diff| {
                self.cell(&at.previous(), channel, diff).concat()
            })?;
            self.run_reset_gate(planner, &at.previous(), channel)
        })
    }
}

impl<'a> Backward<'a> {
    fn new(net: &'a Network, planner: &mut Planner) -> Result<Self> {
        let (shape, cell) = (&net.shape, net.rnn.cell);
        let (real, operand_type, hidden) = (DataType::F32, shape.data_type, shape.hidden);
        let (is_lstm, projections) = (i64::from(cell == Cell::Lstm), shape.has_projection.into());
        let mut allocator = Allocator::in_scratch(shape, planner);
        let is_in_waves = !shape.has_projection && shape.first_state == hidden && shape.steps > 1;
        let span = if is_in_waves { Span::All } else { Span::Layer };
        let sums = allocator.gates(operand_type, span, cell.gates(), hidden)?;
        let widest_state = shape.state.max(shape.first_state);
        Ok(Self {
            net,
            is_in_waves,
            sequence: allocator.gates(real, span, 1, shape.state.max(shape.input))?,
            state: allocator.states(real, Span::StepOfEachLayer, 1, widest_state)?,
            memory: allocator.states(real, Span::StepOfEachLayer, is_lstm, hidden)?,
            recurrent: match cell.is_linear_before_reset() {
                true => allocator.gates(operand_type, span, cell.gates(), hidden)?,
                false => sums.clone(),
            },
            sums,
            projected: allocator.gates(operand_type, Span::Layer, projections, shape.state)?,
            unprojected: allocator.gates(real, Span::Step, projections, hidden)?,
            attention: allocator.gates(real, Span::All, cell.has_attention().into(), hidden)?,
        })
    }

    /// What takes every buffer one step back.
    fn advances(&self) -> Vec<(Slot, i64)> {
        let Self {
            net,
            sequence,
            state,
            memory,
            sums,
            recurrent,
            projected,
            unprojected,
            attention,
            ..
        } = self;
        let own = [sequence, state, memory, sums, recurrent, projected, unprojected, attention];
        net.saved.buffers().into_iter().chain(own).map(|buffer| buffer.advance(-1)).collect()
    }

    fn gradients_in(&self) -> Vec<Store> {
        let (net, shape) = (self.net, &self.net.shape);
        let at = At::new(shape, shape.layers - 1, Axis::new(shape.steps));
        let channel = Axis::new(shape.state);
        let mut stores = Vec::new();
        for (direction, cells) in net.directions(&at).iter().enumerate() {
            let given =
                net.of_sequence(arg::DIFF_DST_LAYER, &at, net.output_channel(direction, channel));
            stores.push(self.sequence.at(cells, channel).store(load_or_zero(given)));
        }
        let at = At::new(shape, Axis::new(shape.layers), 0);
        let (state, hidden) = net.state_and_hidden_axes(shape.state.max(shape.first_state));
        for (id, buffer, channel) in
            [(arg::DIFF_DST_ITER, &self.state, state), (arg::DIFF_DST_ITER_C, &self.memory, hidden)]
        {
            stores
                .push(buffer.at(&at, channel).store(load_or_zero(net.of_cells(id, &at, channel))));
        }
        stores
    }

    fn gradients_out(&self) -> Vec<Store> {
        let (net, shape) = (self.net, &self.net.shape);
        let (at, input) = (At::new(shape, 0, Axis::new(shape.steps)), Axis::new(shape.input));
        let sum = total(net.directions(&at).iter().map(|at| self.sequence.at(at, input).load()));
        let layer = net.of_sequence(arg::DIFF_SRC_LAYER, &at, input.into()).map(|it| it.store(sum));
        let at = At::new(shape, Axis::new(shape.layers), 0);
        let (state, hidden) = net.state_and_hidden_axes(shape.first_state);
        let copy = |id, buffer: &Buffer, channel| {
            net.of_cells(id, &at, channel).map(|it| it.store(buffer.at(&at, channel).load()))
        };
        let state = copy(arg::DIFF_SRC_ITER, &self.state, state);
        [layer, state, copy(arg::DIFF_SRC_ITER_C, &self.memory, hidden)]
            .into_iter()
            .flatten()
            .collect()
    }

    fn attention_gradient(&self) -> Option<Store> {
        let (net, shape) = (self.net, &self.net.shape);
        let [layer, time, channel] = [shape.layers, shape.steps, shape.hidden].map(Axis::new);
        let at = At::new(shape, layer, time);
        let share =
            total(net.directions(&at).iter().map(|at| self.attention.at(at, channel).load()));
        let diff = net.of_sequence(arg::DIFF_AUGRU_ATTENTION, &at, 0.into())?;
        Some(diff.store(share.sum(&[layer, channel])))
    }

    /// The gradients of a step's sums, from that of the state as it is stored.
    fn run_cell(&self, planner: &mut Planner, at: &At) -> Result<()> {
        let channel = Axis::new(self.net.shape.hidden);
        let launches = self.cell(at, channel, self.state.at(at, channel).load());
        launches.into_iter().try_for_each(|stores| planner.run(stores))?;
        self.run_reset_gate(planner, at, channel)
    }

    /// The rest of that step, which stores the gradient of its old state.
    fn run_old_state(&self, planner: &mut Planner, at: &At) -> Result<()> {
        let input = Axis::new(self.net.shape.first_state);
        planner.run([self.state.at(at, input).store(self.old_state(at, input))])
    }

    /// The launches that give the gradients of a step's sums, from `handed`: what the step after it
    /// gives its state. Only a projection makes more than one.
    fn cell(&self, at: &At, channel: Axis, handed: Expr) -> Vec<Vec<Store>> {
        let (net, cell) = (self.net, self.net.rnn.cell);
        let diff = self.sequence.at(at, channel).load() + handed;
        match net.rnn.activation {
            Some(activation) => {
                let gate = activation.of(net.sum(at, 0, channel));
                vec![vec![self.sums.at(at, channel).store(gate.backward(diff))]]
            }
            None if cell == Cell::Lstm => self.lstm(at, channel, diff),
            None if cell.resets_first() => {
                let [update, candidate] =
                    [UPDATE, CANDIDATE].map(|gate| net.sum(at, gate, channel));
                vec![self.blend(
                    at,
                    channel,
                    &net.blend(at, channel, update, candidate).backward(diff),
                )]
            }
            None => vec![self.linear_before_reset(at, channel, diff)],
        }
    }

    /// The gradient of the state that a step starts from.
    fn old_state(&self, at: &At, input: Axis) -> Expr {
        let (net, gate, channel) =
            (self.net, self.gates_of_state(), Axis::new(self.net.shape.hidden));
        let diff = self.recurrent.gate(at, gate, channel);
        let dot = net.state_weights.apply_back(&diff, at, input, &gate.into(), channel);
        // A GRU's old state also reaches the new one directly, which its cell has stored.
        let is_gru = !matches!(net.rnn.cell, Cell::Vanilla | Cell::Lstm);
        total([dot].into_iter().chain(is_gru.then(|| self.state.at(at, input).load())))
    }

    /// The gates whose weights multiply the old state as it is.
    fn gates_of_state(&self) -> Axis {
        let cell = self.net.rnn.cell;
        Axis::new(if cell.resets_first() { CANDIDATE } else { cell.gates() })
    }

    fn lstm(&self, at: &At, channel: Axis, mut diff_state: Expr) -> Vec<Vec<Store>> {
        let (net, mut launches) = (self.net, Vec::new());
        if let Some(projection) = &net.projection {
            let output = Axis::new(net.shape.state);
            let (after, before) = (self.projected.at(at, output), self.unprojected.at(at, channel));
            let [above, handed] = [&self.sequence, &self.state].map(|it| it.at(at, output).load());
            launches.push(vec![after.store(above + handed)]);
            let dot = projection.apply_back(&after, at, channel, &0.into(), output);
            launches.push(vec![before.store(dot)]);
            diff_state = before.load();
        }
        let cell = net.lstm(at, channel, [0, 1, 2, 3].map(|gate| net.sum(at, gate, channel)));
        let memory = self.memory.at(at, channel);
        let (sums, old_memory) = cell.backward(diff_state, memory.load());
        let sums =
            (0..).zip(sums).map(|(gate, diff)| self.sums.gate(at, gate, channel).store(diff));
        launches.push(sums.chain([memory.store(old_memory)]).collect());
        launches
    }

    fn blend(&self, at: &At, channel: Axis, diff: &BlendGradients) -> Vec<Store> {
        vec![
            self.sums.gate(at, UPDATE, channel).store(&diff.update),
            self.sums.gate(at, CANDIDATE, channel).store(&diff.candidate),
            self.state.at(at, channel).store(&diff.old_state),
            self.attention.at(at, channel).store(&diff.attention),
        ]
    }

    /// The GEMM back through the candidate of a GRU that resets first. Other cells have none.
    fn run_reset_gate(&self, planner: &mut Planner, at: &At, channel: Axis) -> Result<()> {
        let net = self.net;
        if !net.rnn.cell.resets_first() {
            return Ok(());
        }
        let output = Axis::new(net.shape.hidden);
        let candidate = self.sums.gate(at, CANDIDATE, output);
        let inner =
            net.state_weights.apply_back(&candidate, at, channel, &CANDIDATE.into(), output);
        planner.run_cell(inner, channel, |inner| {
            let reset = Reset::new(net.sum(at, RESET, channel), net.old_state(at, channel));
            let ([reset, old_state], state) = (reset.backward(&inner), self.state.at(at, channel));
            vec![
                self.sums.gate(at, RESET, channel).store(reset),
                state.store(state.load() + old_state),
            ]
        })
    }

    fn linear_before_reset(&self, at: &At, channel: Axis, diff: Expr) -> Vec<Store> {
        let sums = [UPDATE, RESET, CANDIDATE, LINEAR].map(|gate| self.net.sum(at, gate, channel));
        let (reset, blend) = self.net.linear_before_reset(at, channel, sums);
        let diff = blend.backward(diff);
        let [reset, linear] = reset.backward(&diff.candidate);
        let mut stores = self.blend(at, channel, &diff);
        stores.push(self.sums.gate(at, RESET, channel).store(&reset));
        for (gate, diff) in [(UPDATE, diff.update), (RESET, reset), (CANDIDATE, linear)] {
            stores.push(self.recurrent.gate(at, gate, channel).store(diff));
        }
        stores
    }

    fn input_gradient(&self, layer: i64, steps: Range<i64>) -> Store {
        let (net, shape) = (self.net, &self.net.shape);
        let at = At::new(shape, layer, Axis::new(steps.end - steps.start) + steps.start);
        let [input, gate, channel] =
            [shape.input, net.rnn.cell.gates(), shape.hidden].map(Axis::new);
        let sums = self.sums.gate(&at, gate, channel);
        let dot = net.layer_weights.apply_back(&sums, &at, input, &gate.into(), channel);
        self.sequence.at(&At { layer: (layer - 1).max(0).into(), ..at }, input).store(dot)
    }

    /// Each is a launch over all of the layer's steps.
    fn weight_gradients(&self, layer: i64) -> Vec<Store> {
        let (net, shape, saved, cell) =
            (self.net, &self.net.shape, &self.net.saved, self.net.rnn.cell);
        let step = Axis::new(shape.steps);
        let at = &At::new(shape, layer, step);
        let cells = [step, at.sample];
        let [input, old, inner, gate, channel, output] =
            [shape.input, shape.first_state, shape.hidden, cell.gates(), shape.hidden, shape.state]
                .map(Axis::new);
        let mut gradients: Vec<(Option<Element>, Expr)> = Vec::new();

        let mut outer =
            |id: ArgId, weights: &Weights, from: (Element, Axis), to: (&Buffer, Index, Axis)| {
                let ((source, input), (diff, gate, output)) = (from, to);
                let place = net.argument(gradient(id), weights.indices(at, input, &gate, output));
                gradients
                    .push((place, source.load().dot(diff.gate(at, gate, output).load(), &cells)));
            };
        let below = (net.layer_input(at, input), input);
        outer(arg::WEIGHTS_LAYER, &net.layer_weights, below, (&self.sums, gate.into(), channel));
        let direct = (&self.recurrent, self.gates_of_state().into(), channel);
        outer(arg::WEIGHTS_ITER, &net.state_weights, (saved.states.at(at, old), old), direct);
        let inner = (saved.inner.at(at, inner), inner);
        if let Some(projection) = &net.projection {
            outer(arg::WEIGHTS_PROJECTION, projection, inner, (&self.projected, 0.into(), output));
        } else if cell.resets_first() {
            let candidate = (&self.sums, CANDIDATE.into(), channel);
            outer(arg::WEIGHTS_ITER, &net.state_weights, inner, candidate);
        }

        let sums = self.sums.gate(at, gate, channel);
        let place = |id, gate: Index| net.of_gate(id, at, gate, channel);
        gradients.push((place(arg::DIFF_BIAS, gate.into()), sums.load().sum(&cells)));
        if cell.is_linear_before_reset() {
            let linear = self.recurrent.gate(at, CANDIDATE, channel).load();
            gradients.push((place(arg::DIFF_BIAS, LINEAR.into()), linear.sum(&cells)));
        }
        for (which, (gate, sees_new)) in (0..).zip(PEEPHOLES) {
            let memory = saved.memories.at(&if sees_new { at.next() } else { at.clone() }, channel);
            let sum = memory.load().dot(self.sums.gate(at, gate, channel).load(), &cells);
            gradients.push((place(arg::DIFF_WEIGHTS_PEEPHOLE, Index::from(which)), sum));
        }

        let store = |(place, sum): (Option<Element>, Expr)| {
            let earlier =
                place.iter().filter(|_| !net.rnn.overwrites_gradients()).map(Element::load);
            let value = total([sum].into_iter().chain(earlier));
            place.map(|place| place.store(value))
        };
        gradients.into_iter().filter_map(store).collect()
    }
}
