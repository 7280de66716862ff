//! The forward pass. A step is a GEMM with the cell as its epilogue. A GRU that resets first has
//! two of those, and a projection is one more.

use std::ops::Range;

use super::Direction;
use super::buffers::At;
use super::cells::Reset;
use super::network::{CANDIDATE, LINEAR, Network, RESET, UPDATE, load_or_zero, total};
use super::waves::{self, Pass};
use crate::codegen::{Axis, Expr, Index, Store};
use crate::desc::arg;
use crate::error::Result;
use crate::kernels::Planner;

pub fn lower(net: &Network, planner: &mut Planner) -> Result<()> {
    let shape = &net.shape;
    planner.run(sequence_in(net).into_iter().chain(states_in(net)))?;
    // The first layer waits for nothing, and one long GEMM is quicker than its chunks.
    planner.run([layer_gemm(net, &At::new(shape, 0, Axis::new(shape.steps)))])?;
    waves::plan(planner, &Forward(net), shape.layers, shape.steps)?;
    planner.run(sequence_out(net).into_iter().chain(states_out(net)))
}

struct Forward<'a>(&'a Network<'a>);

impl Pass for Forward<'_> {
    fn feed(&self, planner: &mut Planner, layer: i64, steps: Range<i64>) -> Result<()> {
        let at = At::new(&self.0.shape, layer, Axis::new(steps.end - steps.start) + steps.start);
        planner.run([layer_gemm(self.0, &at)])
    }

    fn walk(&self, planner: &mut Planner, layer: Index, first: Index, rounds: i64) -> Result<()> {
        let net = self.0;
        let step = Step {
            net,
            at: At::new(&net.shape, layer, first),
            channel: Axis::new(net.shape.hidden),
        };
        let advances = net.saved.buffers().map(|buffer| buffer.advance(1)).into();
        planner.repeat(rounds, advances, |planner| step.plan(planner))
    }
}

fn sequence_in(net: &Network) -> Vec<Store> {
    let (at, saved) = (At::new(&net.shape, 0, Axis::new(net.shape.steps)), &net.saved);
    let mut stores = Vec::new();
    for (id, buffer, channels) in [
        (arg::SRC_LAYER, &saved.input, net.shape.input),
        (arg::AUGRU_ATTENTION, &saved.attention, 1),
    ] {
        let channel = Axis::new(channels);
        let Some(value) = net.of_sequence(id, &at, channel.into()).map(|it| it.load()) else {
            continue;
        };
        stores.extend(net.directions(&at).iter().map(|at| buffer.at(at, channel).store(&value)));
    }
    stores
}

fn states_in(net: &Network) -> [Store; 2] {
    let (shape, saved) = (&net.shape, &net.saved);
    let at = At::new(shape, Axis::new(shape.layers), 0);
    let (channel, hidden) = net.state_and_hidden_axes(shape.first_state.max(shape.state));
    let first = saved.states.at(&at, channel);
    [
        match net.of_cells(arg::SRC_ITER, &at, channel) {
            Some(given) => net.coding.copy(&given, &first),
            None => net.coding.write(&first, 0.0.into()),
        },
        saved.memories.at(&at, hidden).store(load_or_zero(net.of_cells(
            arg::SRC_ITER_C,
            &at,
            hidden,
        ))),
    ]
}

fn layer_gemm(net: &Network, at: &At) -> Store {
    let shape = &net.shape;
    let [gate, channel, input] = [net.rnn.cell.gates(), shape.hidden, shape.input].map(Axis::new);
    let source = net.layer_input(at, input);
    let dot = net.layer_weights.apply(&source, at, input, &gate.into(), channel);
    let bias = net.of_gate(arg::BIAS, at, gate.into(), channel).map(|bias| bias.load());
    net.saved.sums.gate(at, gate, channel).store(total([dot].into_iter().chain(bias)))
}

fn sequence_out(net: &Network) -> Vec<Store> {
    let (shape, coding) = (&net.shape, net.coding);
    let at = At::new(shape, shape.layers - 1, Axis::new(shape.steps));
    let channel = Axis::new(shape.state);
    let directions = net.directions(&at).into_iter();
    let states = directions.map(|at| net.saved.states.at(&at.next(), channel));
    let dst =
        |direction| net.of_sequence(arg::DST_LAYER, &at, net.output_channel(direction, channel));
    if net.rnn.direction == Direction::Sum {
        let sum = total(states.map(|state| coding.read(&state)));
        return Vec::from_iter(dst(0).map(|dst| coding.write(&dst, sum)));
    }
    let copy = |(direction, state)| Some(coding.copy(&state, &dst(direction)?));
    states.enumerate().filter_map(copy).collect()
}

fn states_out(net: &Network) -> Vec<Store> {
    let (shape, saved) = (&net.shape, &net.saved);
    let at = At::new(shape, Axis::new(shape.layers), shape.steps);
    let (state, hidden) = net.state_and_hidden_axes(shape.state);
    [(arg::DST_ITER, &saved.states, state), (arg::DST_ITER_C, &saved.memories, hidden)]
        .into_iter()
        .filter_map(|(id, buffer, channel)| {
            Some(net.coding.copy(&buffer.at(&at, channel), &net.of_cells(id, &at, channel)?))
        })
        .collect()
}

/// One step of some layers.
struct Step<'a> {
    net: &'a Network<'a>,
    at: At,
    channel: Axis,
}

impl Step<'_> {
    fn plan(&self, planner: &mut Planner) -> Result<()> {
        let Self { net, at, channel } = self;
        let cell = net.rnn.cell;
        if let Some(activation) = net.rnn.activation {
            return planner.run_cell(self.state_gemm(0.into()), *channel, |recurrent| {
                let sum = net.sum(at, 0, *channel) + recurrent;
                self.with_sums(vec![self.new_state(activation.of(sum.clone()).value)], [(0, sum)])
            });
        }
        if cell.resets_first() {
            return self.gru(planner);
        }
        let gate = Axis::new(cell.gates());
        let finish =
            if cell.is_linear_before_reset() { Self::linear_before_reset } else { Self::lstm };
        let dot = self.state_gemm(gate.into());
        planner.run_gated(dot, [gate, *channel], |recurrent| finish(self, recurrent))?;
        let Some(projection) = &net.projection else { return Ok(()) };
        let (inner, output) = (net.saved.inner.at(at, *channel), Axis::new(net.shape.state));
        let projected = projection.apply(&inner, at, *channel, &0.into(), output);
        planner.run([net.coding.write(&net.saved.states.at(&at.next(), output), projected)])
    }

    fn state_gemm(&self, gate: Index) -> Expr {
        let (net, input) = (self.net, Axis::new(self.net.shape.first_state));
        let source = net.saved.states.at(&self.at, input);
        net.state_weights.apply(&source, &self.at, input, &gate, self.channel)
    }

    /// `recurrent` has the old state's product with the weights of each gate.
    fn whole_sum(&self, recurrent: &[Expr], gate: i64) -> Expr {
        self.net.sum(&self.at, gate, self.channel) + &recurrent[gate as usize]
    }

    fn new_state(&self, value: Expr) -> Store {
        self.net.coding.write(&self.net.saved.states.at(&self.at.next(), self.channel), value)
    }

    /// `stores`, and in training the gates' `sums`.
    fn with_sums(
        &self,
        mut stores: Vec<Store>,
        sums: impl IntoIterator<Item = (i64, Expr)>,
    ) -> Vec<Store> {
        if self.net.has(arg::WORKSPACE) {
            let keep =
                |(gate, sum)| self.net.saved.sums.gate(&self.at, gate, self.channel).store(sum);
            stores.extend(sums.into_iter().map(keep));
        }
        stores
    }

    fn lstm(&self, recurrent: &[Expr]) -> Vec<Store> {
        let Self { net, at, channel } = self;
        let sums = [0, 1, 2, 3].map(|gate| self.whole_sum(recurrent, gate));
        let cell = net.lstm(at, *channel, sums.clone());
        let state = match net.projection {
            Some(_) => net.coding.write(&net.saved.inner.at(at, *channel), cell.state),
            None => self.new_state(cell.state),
        };
        let memory = net.saved.memories.at(&at.next(), *channel).store(cell.memory);
        self.with_sums(vec![state, memory], (0..).zip(sums))
    }

    fn gru(&self, planner: &mut Planner) -> Result<()> {
        let (net, at, channel) = (self.net, &self.at, self.channel);
        let [gate, input] = [2, net.shape.hidden].map(Axis::new);
        let gates = |gate: Index, recurrent: Expr| {
            let place = net.saved.sums.gate(at, &gate, channel);
            let sum = place.load() + recurrent;
            // The buffer has one gate, so it takes the reset gate's stores and drops the update gate's.
            let reset = Reset::new(sum.clone(), net.old_state(at, channel)).value;
            vec![
                place.store(sum),
                net.coding.write(&net.saved.inner.gate(at, gate - RESET, channel), reset),
            ]
        };
        planner.run_separate_gates(self.state_gemm(gate.into()), [gate, channel], gates)?;

        let inner = net.saved.inner.at(at, input);
        let dot = net.state_weights.apply(&inner, at, input, &CANDIDATE.into(), channel);
        planner.run_cell(dot, channel, |recurrent| {
            let candidate = net.sum(at, CANDIDATE, channel) + recurrent;
            let blend = net.blend(at, channel, net.sum(at, UPDATE, channel), candidate.clone());
            self.with_sums(vec![self.new_state(blend.state)], [(CANDIDATE, candidate)])
        })
    }

    fn linear_before_reset(&self, recurrent: &[Expr]) -> Vec<Store> {
        let (net, at, channel) = (self.net, &self.at, self.channel);
        let bias = load_or_zero(net.of_gate(arg::BIAS, at, LINEAR.into(), channel));
        let sums = [
            self.whole_sum(recurrent, UPDATE),
            self.whole_sum(recurrent, RESET),
            net.sum(at, CANDIDATE, channel),
            &recurrent[CANDIDATE as usize] + bias,
        ];
        let (_, blend) = net.linear_before_reset(at, channel, sums.clone());
        self.with_sums(vec![self.new_state(blend.state)], (0..).zip(sums))
    }
}
