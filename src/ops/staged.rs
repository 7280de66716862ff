//! A stage that is being lowered: where its tensors are, and what its chain computes.

use std::ops::Range;

use super::arithmetic::binary;
use super::parameters::{Chain, Eltwise, Home, Operand, Term};
use super::problem::{Problem, Stage};
use super::random::dropout;
use crate::codegen::{Axis, Element, Expr, Index, Store, View};
use crate::desc::{ArgId, Dims, MemoryDesc};
use crate::plan::Slot;

/// The stage that is being lowered.
#[derive(Clone)]
pub struct Staged<'a> {
    pub stage: &'a Stage,
    pub whole: &'a Problem,
    pub temporaries: Vec<Slot>,
}

impl Staged<'_> {
    fn view(&self, home: Home, desc: &MemoryDesc) -> View {
        let slot = match home {
            Home::Argument(id) if self.whole.desc(id).is_some_and(MemoryDesc::is_host_scalar) => {
                Slot::HostScalar(id)
            }
            Home::Argument(id) => Slot::Argument { id, handle: 0 },
            Home::Temporary(index) => self.temporaries[index],
        };
        View { slot, ..View::argument(ArgId::default(), desc) }
    }

    /// An argument of the call, unless it is a result that goes to the chain.
    pub fn argument(&self, id: ArgId, desc: &MemoryDesc) -> Option<View> {
        let homes = &self.stage.call.as_ref()?.homes;
        homes.iter().find(|pair| pair.0 == id).map(|pair| self.view(pair.1, desc))
    }

    /// The stores that the chain, if there is one, makes of the element `at` of a result of `dims`.
    pub fn chained(&self, value: &Expr, at: &[Index], dims: &[i64]) -> Option<Vec<Store>> {
        let chain = self.stage.chain.as_ref()?;
        Some(self.stores(chain, Some(value), &point(chain, at, dims)))
    }

    pub fn stores(&self, chain: &Chain, result: Option<&Expr>, at: &[Index]) -> Vec<Store> {
        let values = self.values(chain, result.cloned().as_slice(), at);
        let store = |(term, to): &(usize, Operand)| {
            self.view(to.home, &to.desc).at(at).store(&values[*term])
        };
        chain.stored.iter().map(store).collect()
    }

    /// Each term at one point. The terms that are results take `results` in turn.
    pub fn values(&self, chain: &Chain, results: &[Expr], at: &[Index]) -> Vec<Expr> {
        let mut results = results.iter();
        let position = |factors: &Dims| {
            let pairs = at[at.len() - factors.len()..].iter().zip(factors);
            pairs.fold(Index::default(), |sum, (index, &factor)| sum + index.clone() * factor)
        };
        let mut values: Vec<Expr> = Vec::new();
        for term in &chain.terms {
            values.push(match term {
                Term::Result => results.next().expect("only a call's chain has this term").clone(),
                Term::Load(Operand { home, desc }) => {
                    self.view(*home, desc).broadcast_at(shared(chain, at, &desc.dims)).load()
                }
                Term::Gather { data, indices, slices } => {
                    self.gathered(chain, at, [data, indices], slices).load()
                }
                Term::View { of, term, dims } => {
                    let at = point(of, &shared(chain, at, dims), dims);
                    self.values(of, &[], &at).swap_remove(*term)
                }
                Term::RowSum { of, term } => {
                    let along = Axis::new(of.dims[at.len() - 1]);
                    let at = [&at[..at.len() - 1], &[along.into()]].concat();
                    self.values(of, &[], &at)[*term].real().sum(&[along])
                }
                Term::Constant(value) => value.0.into(),
                Term::Position(factors) => position(factors).into(),
                Term::Eltwise(Eltwise { algorithm, alpha, beta }, of) => {
                    values[*of].eltwise(*algorithm, alpha.0, beta.0)
                }
                Term::Gradient { function: Eltwise { algorithm, alpha, beta }, diff, data } => {
                    values[*diff].eltwise_backward(&values[*data], *algorithm, alpha.0, beta.0)
                }
                Term::InverseRoot(of) => values[*of].rsqrt(),
                &Term::Binary(algorithm, [a, b]) => binary(algorithm, &values[a], &values[b], None),
                &Term::Select { condition, then, otherwise } => {
                    values[condition].choose(&values[then], &values[otherwise])
                }
                &Term::Rounded(data_type, of) => values[of].rounded_to(data_type),
                Term::Dropout { of, factors, settings, gives_mask } => {
                    let settings = settings.map(|term| values[term].clone());
                    let (value, mask) = dropout(&values[*of], position(factors), settings);
                    if *gives_mask { mask } else { value }
                }
            });
        }
        values
    }

    fn gathered(
        &self,
        chain: &Chain,
        at: &[Index],
        operands: [&Operand; 2],
        slices: &Range<usize>,
    ) -> Element {
        let [data, indices] = operands.map(|it| self.view(it.home, &it.desc));
        let (before, after) = (&data.dims[..slices.start], &data.dims[slices.start + 1..]);
        let counts = &indices.dims[..slices.len()];
        let at = shared(chain, at, &[before, counts, after].concat());
        let index = indices.at(reshaped(&at[slices.clone()], counts, &indices.dims)).load();
        data.at([&at[..slices.start], &[Index::gather(index)], &at[slices.end..]].concat())
    }
}

/// The element of a tensor of `dims` that a chain reads at its point `at`.
fn shared(chain: &Chain, at: &[Index], dims: &[i64]) -> Vec<Index> {
    let first = at.len() - dims.len();
    let wholes = at[first..].iter().zip(&chain.dims[first..]).zip(dims);
    let group = |((index, whole), &own): ((&Index, &i64), &i64)| match own {
        1 => Index::default(),
        _ => index.clone() / (whole / own.max(1)),
    };
    wholes.map(group).collect()
}

/// The element `at` of a tensor of the dims `from`, once it is reshaped. Dims that are not split or
/// merged together stay out of each other's indices.
fn reshaped(at: &[Index], from: &[i64], to: &[i64]) -> Vec<Index> {
    let volume = |dims: &[i64]| dims.iter().fold(1, |volume: i64, &dim| volume.saturating_mul(dim));
    let (mut point, mut start) = (Vec::new(), 0);
    for end in (1..from.len()).filter(|&end| from[end] > 1) {
        let is_even = |&count: &usize| volume(&to[..count]) == volume(&from[..end]);
        let Some(count) = (point.len() + 1..to.len()).rfind(is_even) else { continue };
        let position = Index::ravel(&at[start..end], &from[start..end]);
        point.extend(position.unravel(&to[point.len()..count]));
        start = end;
    }
    point.extend(Index::ravel(&at[start..], &from[start..]).unravel(&to[point.len()..]));
    point
}

/// Where the element `at` of a result of `dims` is among the chain's own dims.
fn point(chain: &Chain, at: &[Index], dims: &[i64]) -> Vec<Index> {
    if chain.order.is_empty() && chain.dims[..] != *dims {
        return reshaped(at, dims, &chain.dims);
    }
    let mut point = at.to_vec();
    chain.order.iter().zip(at).for_each(|(&dim, index)| point[dim] = index.clone());
    point
}
