//! GEMMs that share their source, as one problem: a model's Q, K and V, or its gate and up.

use super::operands::stored;
use super::problem::{Gemm, Twin};
use super::small_m::{Lead, MIN_K, TILE_M};
use crate::codegen::{Axis, Combine, Element, Expr, Kind, Op, Rewrite, Store};
use crate::desc::DataType;
use crate::kernels::{Segments, space};

/// The sums that one result may need.
const MAX_STRANDS: usize = 2;
const MAX_PARTS: usize = 8;

/// The strands of a part are GEMMs with the same stores and axes, and each has a sum in those stores.
pub type Part = Vec<Gemm>;

#[derive(Clone)]
pub struct Siblings {
    /// Over `m` and `k`.
    pub src: Element,
    pub m: Axis,
    pub k: Axis,
    pub parts: Vec<Part>,
    pub lead: Option<Lead>,
}

/// A dot of a 16-bit tensor's rows with weights.
struct Product {
    src: Element,
    weights: Expr,
    /// Outermost first.
    rows: Vec<Axis>,
    k: Axis,
}

impl Product {
    fn of(dot: &Expr) -> Option<Self> {
        let reduce = dot.as_reduce().filter(|it| it.is_dot && dot.kind() == Kind::Real)?;
        let (&[k], [src, weights]) =
            (&reduce.axes[..], reduce.term.operands_of(Op::Combine(Combine::Product))?)
        else {
            return None;
        };
        let src =
            src.as_load().filter(|it| it.data_type.bits() == 16 && !it.is_gathered())?.clone();
        let rows = space::ordered(&space::without(&src.axes(), &[k]), &src);
        let is_plain = stored(weights).is_some()
            && src.checks().next().is_none()
            && !weights.varies_along(&rows);
        is_plain.then(|| Self { src, weights: weights.clone(), rows, k })
    }

    fn src_over(&self, m: Axis, k: Axis) -> Element {
        Rewrite::default().walk(&self.rows, m).walk(&[self.k], k).element(&self.src)
    }

    /// Whether it is the same sum. Each GEMM has its own axis for K.
    fn repeats(&self, other: &Self) -> bool {
        let places = stored(&self.weights).zip(stored(&other.weights));
        self.k == other.k && places.is_some_and(|(own, other)| is_same_place(own, other))
    }
}

fn is_same_place(own: &Element, other: &Element) -> bool {
    (own.slot, own.data_type) == (other.slot, other.data_type)
        && own.offset.clone() - &other.offset == 0.into()
}

impl Siblings {
    /// With no parts yet, and the source of `stores`, if they are a GEMM.
    pub fn like(stores: &[Store]) -> Option<Self> {
        let product = Product::of(space::reductions(stores).first()?)?;
        let [m, k] = [Axis::volume(&product.rows), product.k.extent].map(Axis::new);
        let blank = Self { src: product.src_over(m, k), m, k, parts: Vec::new(), lead: None };
        blank.part(stores).map(|_| blank)
    }

    /// Whether they are for `small_m`.
    pub fn has_few_rows(&self) -> bool {
        self.m.extent <= TILE_M && self.k.extent >= MIN_K
    }

    /// With a part for each list of stores.
    pub fn with(&self, lists: &[Vec<Store>]) -> Option<Self> {
        let parts: Vec<Part> =
            lists.iter().map(|stores| self.part(stores)).collect::<Option<_>>()?;
        (1..=MAX_PARTS).contains(&parts.len()).then(|| Self {
            src: self.src.clone(),
            parts,
            lead: None,
            ..*self
        })
    }

    /// None unless all the reductions of `stores` are products of the source.
    pub fn part(&self, stores: &[Store]) -> Option<Part> {
        let products = |stores: &[Store]| {
            let dots = space::reductions(stores).into_iter();
            dots.map(|dot| Some((Product::of(&dot)?, dot))).collect::<Option<Vec<_>>>()
        };
        let (found, axes) = (products(stores)?, stores[0].element.axes());
        let first = &found.first()?.0;
        let is_column = |axis: &Axis| found.iter().all(|it| it.0.weights.axes().contains(axis));
        let columns = Vec::from_iter(axes.iter().copied().filter(is_column));
        let n = space::ordered(&columns, stored(&first.weights)?);
        // Such as which half of a head a rotated value is in.
        let others = space::without(&space::without(&axes, &n), &first.rows);
        let is_sibling = |(it, _): &(Product, Expr)| {
            it.rows == first.rows
                && (Axis::volume(&it.rows), it.k.extent) == (self.m.extent, self.k.extent)
                && is_same_place(&it.src_over(self.m, self.k), &self.src)
        };
        let fits = !n.is_empty()
            && Axis::volume(&others) <= MAX_STRANDS as i64
            && space::within(&first.rows, &axes)
            && stores.iter().all(|store| store.element.axes() == axes)
            && space::real_type(stores) == DataType::F32
            && found.iter().all(is_sibling);
        let at = |point: i64| {
            Rewrite::default().walk(&others, point).walk(&first.rows, self.m).stores(stores)
        };
        let stores = Vec::from_iter((0..fits.then_some(Axis::volume(&others))?).flat_map(at));

        let m = Vec::from_iter((self.m.extent > 1).then_some(self.m));
        let (mut strands, mut rewrite) = (Vec::<(Product, Expr)>::new(), Rewrite::default());
        for (product, dot) in products(&stores)? {
            let known = strands.iter().find(|it| it.0.repeats(&product)).map(|it| it.1.clone());
            let acc = known.unwrap_or_else(|| {
                let acc = Expr::supplied(Kind::Real, &[&m[..], &n].concat());
                strands.push((product, acc.clone()));
                acc
            });
            rewrite = rewrite.replace(&dot, acc);
        }
        let stores = rewrite.stores(&stores);
        let strand = |(product, acc): (Product, Expr)| Gemm {
            stores: stores.clone(),
            acc,
            acc_type: DataType::F32,
            a: self.src.load(),
            b: Rewrite::default().walk(&[product.k], self.k).expr(&product.weights),
            batch: Vec::new(),
            m: m.clone(),
            n: n.clone(),
            k: vec![self.k],
            segments: None,
            twin: None,
            later_parts: Vec::new(),
        };
        (strands.len() <= MAX_STRANDS).then(|| strands.into_iter().map(strand).collect())
    }

    /// As one GEMM, if they are not for `small_m`: one part of two strands, or parts of one each.
    pub fn as_gemm(&self, segments: Option<Segments>) -> Option<Gemm> {
        (self.m.extent > 1 && (segments.is_some() || !self.has_few_rows())).then_some(())?;
        let in_groups = |gemm: &Gemm| Gemm {
            batch: Vec::from_iter(segments.map(|it| it.group).filter(|it| it.extent > 1)),
            segments: segments.map(|it| Segments { along: self.m, ..it }),
            ..gemm.clone()
        };
        let strands = Vec::from_iter(self.parts.iter().flatten().map(in_groups));
        match (self.parts.len(), &strands[..]) {
            (1, [first, second]) => {
                let twin = Some(Twin { b: second.b.clone(), acc: second.acc.clone() });
                Some(Gemm { twin, ..first.clone() })
            }
            (count @ 2.., [first, later @ ..]) if strands.len() == count => {
                Some(Gemm { later_parts: later.to_vec(), ..first.clone() })
            }
            _ => None,
        }
    }

    /// The sums that it makes for each row.
    pub fn columns(&self) -> i64 {
        self.parts.iter().flatten().map(|gemm| Axis::volume(&gemm.n)).sum()
    }

    /// Its stores and those of its lead.
    pub fn stores(&self) -> impl Iterator<Item = &Store> {
        self.parts
            .iter()
            .flat_map(|part| &part[0].stores)
            .chain(self.lead.iter().flat_map(|it| &it.stores))
    }
}
