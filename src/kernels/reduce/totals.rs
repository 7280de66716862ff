//! How a kernel keeps the totals of its reductions, all as `total_t`.

use super::problem::{Reduction, reduce};
use crate::codegen::{Expr, Formula, Kind, Rewrite, Source};
use crate::desc::DataType;
use crate::kernels::space;

pub struct Totals {
    /// Numbered as in `reduce.cl`.
    pub all: Vec<Expr>,
    pub data_type: DataType,
    real: DataType,
}

impl Totals {
    pub fn new(reduction: &Reduction, rewrite: &mut Rewrite) -> Self {
        let all = reduction.all().iter().map(|expr| rewrite.expr(expr)).collect();
        Self { all, data_type: reduction.total_type(), real: space::real_type(&reduction.stores()) }
    }

    /// Defines `total_t`, `combine` and `identity`.
    pub fn declare(&self, source: &mut Source) {
        source.typedef("total_t", Kind::of(self.data_type).c_type());
        for (which, expr) in self.all.iter().enumerate() {
            let (combine, case) = (reduce(expr).combine, format!("which == {which}"));
            let [a, b] = ["a", "b"].map(|total| self.read(which, total));
            for (head, value) in [
                (
                    "total_t combine(const uint which, total_t a, total_t b)",
                    combine.text(expr.kind(), &a, &b),
                ),
                ("total_t identity(const uint which)", combine.identity_text(expr.kind())),
            ] {
                source.add_function(
                    head.into(),
                    Some(case.clone()),
                    format!("return {};", self.kept(which, &value)),
                );
            }
        }
    }

    /// For a real that is kept as an integer's bits: its type, and that of the bits.
    fn disguise(&self, which: usize) -> Option<[&'static str; 2]> {
        let is_disguised = self.all[which].kind() == Kind::Real && self.data_type.is_integer();
        is_disguised.then_some(if self.real == DataType::F64 {
            ["double", "long"]
        } else {
            ["float", "int"]
        })
    }

    /// The text of the value of reduction `which`, from that of its `total_t`.
    pub fn read(&self, which: usize, total: &str) -> String {
        match self.disguise(which) {
            Some([real, bits]) => format!("as_{real}(({bits}){total})"),
            None => format!("({}){total}", self.all[which].kind().c_type()),
        }
    }

    fn kept(&self, which: usize, value: &str) -> String {
        self.disguise(which)
            .map_or(value.into(), |[real, bits]| format!("as_{bits}(({real}){value})"))
    }

    /// Adds a vector of its terms to the reduction `which`, whose `total_t` is `total`.
    pub fn add_terms(&self, formula: &mut Formula, which: usize, total: &str) {
        let expr = &self.all[which];
        let (term, guards) = reduce(expr).unguarded();
        let combined =
            reduce(expr).combine.text(expr.kind(), &self.read(which, total), &formula.value(term));
        let combined = self.kept(which, &combined);
        formula.each_element_where(&guards, format!("{total} = {combined};"));
    }
}
