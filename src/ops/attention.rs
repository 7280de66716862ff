//! Attention, or one of its gradients: a matrix of weights times a matrix of values, where the
//! weights are worked out from products and are never stored. Only the Graph API makes one.
//!
//! Every tensor has dst's rank, and a dim of 1 stands for every index.

use super::epilogue::{binary, dropout};
use super::{Fields, Lowering, Primitive, Problem, ends, indices};
use crate::abi::dnnl_primitive_kind_t;
use crate::codegen::{Axis, ELTWISE, Expr, Index};
use crate::desc::{ArgId, BinaryAlgorithm, DataType, EltwiseAlgorithm, arg, dims_text};
use crate::error::Result;
use crate::kernels::attention::{self, Product, stand_in};

/// For each row of weights, the logarithm of the sum that its softmax divided by.
pub const STATS: ArgId = arg::DST_1;

/// Matrices with a row for each query or key. Each dim of `scale` and `zero_point` divides `data`'s.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Factor {
    pub data: ArgId,
    pub scale: Option<ArgId>,
    pub zero_point: Option<ArgId>,
}

/// A value for each query and key. A `usize` is the number of an earlier term.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    One,
    Tensor(ArgId),
    /// Each row of the queries by each row of the keys.
    Product([Factor; 2]),
    /// The index along a dim.
    Position(usize),
    Eltwise(EltwiseAlgorithm, usize),
    Binary(BinaryAlgorithm, [usize; 2]),
    Select {
        condition: usize,
        then: usize,
        otherwise: usize,
    },
    Dropout {
        of: usize,
        seed: usize,
        offset: usize,
        probability: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Softmax {
    pub inf_as_zero: bool,
    /// The term that each weight is then multiplied by.
    pub kept: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attention {
    /// One or two are products.
    pub terms: Vec<Term>,
    /// The term that is the weight, or whose softmax over the keys is.
    pub score: usize,
    pub softmax: Option<Softmax>,
    /// Whether dst has a row for each key, and the values one for each query.
    pub is_transposed: bool,
    pub values: Factor,
    /// What the factors and the weights may be rounded to.
    pub operand_type: DataType,
}

impl Factor {
    /// How many rows it has, and how long they are.
    fn sides(&self, problem: &Problem) -> [i64; 2] {
        *ends::dims(problem, self.data).last_chunk().unwrap_or(&[0; 2])
    }

    fn at(&self, lowering: &Lowering, heads: &[Axis], row: Axis, column: Axis) -> Result<Expr> {
        let data = lowering.view(self.data)?.broadcast_at([heads, &[row, column]].concat());
        let shared = |id: ArgId| -> Result<Expr> {
            let view = lowering.view(id)?;
            let groups = data.tensor.dims.iter().zip(view.dims).map(|(dim, own)| dim / own.max(1));
            let at = data.dim_indices().into_iter().zip(groups).map(|(index, size)| index / size);
            Ok(view.at(at).load().real())
        };
        let mut value = data.load().real();
        if let Some(zero_point) = self.zero_point {
            value = value - shared(zero_point)?;
        }
        self.scale.into_iter().try_fold(value, |value, scale| Ok(value * shared(scale)?))
    }
}

impl Attention {
    /// Each term at `axes`, which end in a query and a key, and the products among them.
    fn terms(&self, lowering: &Lowering, axes: &[Axis]) -> Result<(Vec<Expr>, Vec<Product>)> {
        let (heads, sides) = axes.split_at(axes.len() - 2);
        let (mut values, mut products) = (Vec::<Expr>::new(), Vec::new());
        for term in &self.terms {
            values.push(match *term {
                Term::One => 1.0.into(),
                Term::Tensor(id) => lowering.view(id)?.broadcast_at(axes).load(),
                Term::Product([ref left, ref right]) => {
                    let depth = Axis::new(left.sides(lowering.problem)[1]);
                    let mut query = left.at(lowering, heads, sides[0], depth)?;
                    let mut key = right.at(lowering, heads, sides[1], depth)?;
                    if self.is_transposed {
                        (query, key) = (key, query);
                    }
                    let raw = stand_in(axes);
                    products.push(Product { query, key, depth, raw: raw.clone() });
                    raw
                }
                Term::Position(dim) => axes[dim].into(),
                Term::Eltwise(algorithm, of) => {
                    let arguments = [values[of].real(), 0.0.into(), 0.0.into()];
                    Expr::call(ELTWISE, algorithm.name(), arguments)
                }
                Term::Binary(algorithm, [a, b]) => binary(algorithm, &values[a], &values[b], None),
                Term::Select { condition, then, otherwise } => {
                    values[condition].choose(&values[then], &values[otherwise])
                }
                Term::Dropout { of, seed, offset, probability } => {
                    let dims: Vec<i64> = axes.iter().map(|axis| axis.extent).collect();
                    let settings = [seed, offset, probability].map(|term| values[term].clone());
                    dropout(&values[of], Index::ravel(axes, &dims), settings).0
                }
            });
        }
        Ok((values, products))
    }
}

impl Primitive for Attention {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_undefined_primitive
    }

    /// The graph has checked the shapes, and chosen the layouts.
    fn resolve(&mut self, _problem: &mut Problem) -> Result<()> {
        Ok(())
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let dst = lowering.view(arg::DST)?;
        let axes = Axis::over(&dst.dims);
        let &[ref heads @ .., query, channel] = &axes[..] else { unreachable!("dst has matrices") };
        let key = Axis::new(self.values.sides(lowering.problem)[0]);
        let sides = if self.is_transposed { [key, query] } else { [query, key] };
        let (terms, products) = self.terms(lowering, &[heads, &sides].concat())?;
        let rows = &axes[..axes.len() - 1];
        let (result, log_total) = (stand_in(&axes), stand_in(rows));
        let at_row = [indices(rows), vec![0.into()]].concat();
        let stats = lowering.optional(STATS).map(|stats| stats.at(at_row).store(&log_total));
        let attention = attention::Attention {
            heads: heads.to_vec(),
            query,
            channel,
            key,
            products,
            score: terms[self.score].real(),
            softmax: self.softmax.as_ref().map(|softmax| attention::Softmax {
                inf_as_zero: softmax.inf_as_zero,
                kept: softmax.kept.map(|term| terms[term].clone()),
                log_total,
            }),
            value: self.values.at(lowering, heads, key, channel)?,
            operand_type: self.operand_type,
            store: dst.at(&axes).store(&result),
            result,
            row_stores: stats.into_iter().collect(),
        };
        lowering.attend(&attention)
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let shapes = [self.values.data, arg::DST].map(|id| dims_text(ends::dims(problem, id)));
        Fields {
            tensors: ends::labelled(problem, &[("values", self.values.data), ("dst", arg::DST)]),
            aux: String::new(),
            shape: shapes.join(":"),
        }
    }
}
