//! Decides what one pass over the data computes, and what it stores.

use std::collections::{BTreeMap, BTreeSet};

use super::calls::Head;
use super::{Builder, pointwise};
use crate::desc::DataType;
use crate::error::{Error, Result};
use crate::graph::{Op, OpKind};
use crate::ops::layout;
use crate::ops::partition::{Chain, Term};

/// The pointwise ops that are still to run for one tensor, and the other tensors that they need.
#[derive(Default)]
struct Cone {
    ops: BTreeSet<usize>,
    /// Read at the point that is computed, so one of them need not pass through memory.
    data: BTreeSet<usize>,
    parameters: BTreeSet<usize>,
}

impl<'a> Builder<'a> {
    fn cone(&self, id: usize) -> Cone {
        let (mut cone, mut open) = (Cone::default(), vec![id]);
        while let Some(id) = open.pop() {
            let Some((op, position)) = self.maker(id).zip(self.dag.producer(id)) else { continue };
            if !op.kind.has_terms() {
                cone.data.insert(id);
            } else if cone.ops.insert(position) && op.kind != OpKind::GenIndex {
                let (data, parameters) = op.inputs.split_at(pointwise::data_count(op));
                open.extend(data.iter().map(|input| input.id));
                let unplaced = parameters.iter().filter(|input| self.maker(input.id).is_some());
                cone.parameters.extend(unplaced.map(|input| input.id));
            }
        }
        cone
    }

    /// Places all that a tensor's cone needs, but for the latest primitive that it can follow.
    fn ready_cone(&mut self, id: usize) -> Result<(Cone, Option<&'a Op>)> {
        loop {
            let cone = self.cone(id);
            let can_lead = |&tensor: &usize| {
                self.maker(tensor).is_some_and(|op| op.kind.has_chain() && op.output(0) == tensor)
                    && self.extents(tensor) == self.extents(id)
            };
            let lead =
                cone.data.iter().copied().filter(can_lead).max_by_key(|&it| self.dag.producer(it));
            let others = cone.data.iter().filter(|&&tensor| Some(tensor) != lead);
            match others.chain(&cone.parameters).next() {
                Some(&other) => _ = self.place(other)?,
                None => return Ok((cone, lead.and_then(|lead| self.maker(lead)))),
            }
        }
    }

    /// Adds the stage that stores a tensor.
    pub(super) fn chained(&mut self, id: usize) -> Result<()> {
        let (cone, lead) = self.ready_cone(id)?;
        let mut chain = Chain { dims: self.extents(id), ..Chain::default() };
        let mut values = BTreeMap::new();
        let mut head = None;
        if let Some(op) = lead {
            let led = self.head(op).and_then(|head| Ok((head, self.result(op, &mut chain)?)));
            let (made, result) = led.map_err(|error| op.blame(error, Error::InvalidShape))?;
            values.insert(op.output(0), result);
            head = Some(made);
        }
        for &position in &cone.ops {
            let op = &self.dag.ops[position];
            let mut data = Vec::new();
            for input in &op.inputs[..pointwise::data_count(op)] {
                data.push(match (values.get(&input.id), input.data_type) {
                    (None, _) => chain.push(Term::Load(self.place(input.id)?)),
                    (Some(&term), DataType::F32 | DataType::S32 | DataType::Boolean) => term,
                    (Some(&term), _) if matches!(chain.terms[term], Term::Gather { .. }) => term,
                    // As if it had been stored, so that fusing changes no result.
                    (Some(&term), data_type) => chain.push(Term::Rounded(data_type, term)),
                });
            }
            let terms =
                self.terms(op, &data, &mut chain).map_err(|it| op.blame(it, Error::Invalid))?;
            values.extend(op.outputs.iter().map(|output| output.id).zip(terms));
        }

        let order = self.memory_order(lead, &chain)?;
        let first = lead.and_then(|op| self.dag.producer(op.output(0))).unwrap_or(usize::MAX);
        // The kernels take their order from the first store.
        for (&tensor, &term) in values.get_key_value(&id).into_iter().chain(&values) {
            let is_read_later = self.dag.producer(tensor) >= Some(first)
                && self.dag.consumers(tensor).iter().any(|op| !cone.ops.contains(op));
            let is_wanted = tensor == id || is_read_later || self.outputs.contains(&tensor);
            if is_wanted && self.maker(tensor).is_some() && self.extents(tensor) == chain.dims {
                chain.stored.push((term, self.output_in_order(tensor, order.clone())?));
            }
        }
        match head {
            Some(head) => self.push_head(head, Some(chain)),
            None => self.push(None, Some(chain)),
        }
        Ok(())
    }

    /// Adds the stage of a primitive that writes its outputs itself.
    pub(super) fn unchained(&mut self, op: &Op) -> Result<()> {
        self.head(op).map(|head| self.push_head(head, None))
    }

    fn push_head(&mut self, Head { call, order, then }: Head, chain: Option<Chain>) {
        self.push(Some(call), chain.map(|chain| Chain { order, ..chain }));
        then.into_iter().for_each(|chain| self.push(None, Some(chain)));
    }

    /// The order of dims, outermost first, in which a chain's results are best written.
    fn memory_order(&mut self, lead: Option<&Op>, chain: &Chain) -> Result<Vec<usize>> {
        use OpKind::*;
        let rank = chain.dims.len();
        let model = match lead.map(|op| (op, op.kind)) {
            Some((
                op,
                Convolution | ConvTranspose | ConvolutionBackwardData | ConvTransposeBackwardData,
            )) => {
                let mut order = op.data_order(rank);
                order[1..].rotate_left(1);
                return Ok(order);
            }
            Some((_, MatMul | GroupedMatMul)) => None,
            Some((op, _)) => Some(self.place(op.input(0))?.desc),
            None => chain.terms.iter().find_map(|term| match term {
                Term::Load(operand) if operand.desc.dims == chain.dims => {
                    Some(operand.desc.clone())
                }
                _ => None,
            }),
        };
        Ok(model
            .filter(|it| it.rank() == rank)
            .map_or((0..rank).collect(), |it| layout::order(&it)))
    }
}
