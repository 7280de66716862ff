//! The keys that a row of attention can see, from the graph's comparisons of positions.
//!
//! Causal masks, sliding windows and lengths are all tests of `key`, `query` or `key - query`
//! against a number that a whole batch shares.

use crate::codegen::{Combine, Expr, Kind, Node, Op};
use crate::kernels::attention::{Attention, KeyRange};

/// The integer `key * keys + query * queries + rest`, where `rest` is uniform.
#[derive(Clone)]
struct Linear {
    keys: i64,
    queries: i64,
    rest: Expr,
}

/// A score has no weight where `seen` is below zero, unless `hides` is zero.
struct Limit {
    seen: Linear,
    hides: Expr,
}

/// A mask counts wherever it stands among the ops, as long as what follows leaves it no weight.
pub fn key_range(attention: &Attention) -> Option<KeyRange> {
    let (mut limits, mut settled) = (Vec::new(), Vec::new());
    let mut all_hide = Expr::from(1);
    for test in Expr::nodes(&attention.scores()) {
        let Some((margin, is_exact)) = Linear::margin(&test, attention) else { continue };
        let limit = |holds: bool| {
            let seen = if holds { margin.negated().less_one() } else { margin.clone() };
            Some(Limit { seen, hides: attention.hides(&test, holds)? * &is_exact })
        };
        let found = [false, true].map(limit);
        // With a number on either side of the choice, only the device knows which is the mask.
        if let [Some(only), None] | [None, Some(only)] = &found {
            all_hide = all_hide * &only.hides;
            settled.push((test.clone(), found[0].is_some()));
        }
        limits.extend(found.into_iter().flatten());
    }
    let limits = Limits { limits, attention };
    (!limits.limits.is_empty()).then(|| KeyRange {
        begin: limits.begin(),
        end: limits.end(),
        settled,
        all_hide,
        has_begin: limits.with(is_begin).next().is_some(),
        is_plain: matches!(&limits.limits[..], [only] if only.seen.keys < 0),
    })
}

impl Linear {
    /// What is zero or more where `test` holds, if it never has a later row see earlier keys.
    /// With it comes a test that neither side wraps round its 32 bits.
    fn margin(test: &Expr, attention: &Attention) -> Option<(Self, Expr)> {
        let Node::Op(op @ (Op::Less | Op::LessOrEqual), _, sides) = test.node() else {
            return None;
        };
        let [low, high] = [Self::of(&sides[0], attention)?, Self::of(&sides[1], attention)?];
        let is_exact = low.is_exact(attention) * high.is_exact(attention);
        let margin = high.plus(low.negated());
        let is_limit =
            matches!((margin.keys, margin.queries), (1, -1 | 0) | (-1, 0 | 1) | (0, -1 | 1));
        is_limit.then(|| (if *op == Op::Less { margin.less_one() } else { margin }, is_exact))
    }

    fn of(expr: &Expr, attention: &Attention) -> Option<Self> {
        let of = |operand| Self::of(operand, attention);
        let position = |keys, queries| Some(Self { keys, queries, rest: long(0) });
        match expr.node() {
            _ if expr.kind() == Kind::Real => None,
            _ if attention.is_uniform(expr) => {
                Some(Self { keys: 0, queries: 0, rest: expr.to(Kind::Long) })
            }
            Node::Index(index) if *index == attention.key.into() => position(1, 0),
            Node::Index(index) if *index == attention.query.into() => position(0, 1),
            Node::Op(Op::Combine(Combine::Sum), _, it) => Some(of(&it[0])?.plus(of(&it[1])?)),
            Node::Op(Op::Sub, _, it) => Some(of(&it[0])?.plus(of(&it[1])?.negated())),
            _ => None,
        }
    }

    fn is_exact(&self, attention: &Attention) -> Expr {
        let reach =
            self.keys.abs() * attention.key.extent + self.queries.abs() * attention.query.extent;
        // A uniform side is taken as it comes out.
        match (self.keys, self.queries) {
            (0, 0) => 1.into(),
            _ => self.rest.max(-&self.rest).less(i64::from(i32::MAX) - reach),
        }
    }

    fn negated(&self) -> Self {
        Self { keys: -self.keys, queries: -self.queries, rest: -&self.rest }
    }

    fn plus(self, other: Self) -> Self {
        let (keys, queries) = (self.keys + other.keys, self.queries + other.queries);
        Self { keys, queries, rest: self.rest + other.rest }
    }

    fn less_one(self) -> Self {
        Self { rest: self.rest - 1, ..self }
    }
}

/// Whether a limit with these factors of the key and the query moves a row's first key.
fn is_begin(factors: (i64, i64)) -> bool {
    factors.0 == 1 || factors == (0, -1)
}

fn long(value: i64) -> Expr {
    Expr::from(value).to(Kind::Long)
}

struct Limits<'a> {
    limits: Vec<Limit>,
    attention: &'a Attention,
}

impl Limits<'_> {
    fn with(&self, is_wanted: impl Fn((i64, i64)) -> bool) -> impl Iterator<Item = &Limit> {
        self.limits.iter().filter(move |it| is_wanted((it.seen.keys, it.seen.queries)))
    }

    fn query(&self) -> Expr {
        Expr::from(self.attention.query).to(Kind::Long)
    }

    fn keys(&self) -> Expr {
        long(self.attention.key.extent)
    }

    /// Rows before the first that sees anything begin where it does, and rows after the last begin
    /// past all keys. So no tile reaches keys for the sake of such rows.
    fn begin(&self) -> Expr {
        let query = self.with(|it| it == (0, 1)).fold(self.query(), |query, limit| {
            limit.hides.choose(query.max(-&limit.seen.rest), &query)
        });
        let mut begin: Option<Expr> = None;
        for Limit { seen, hides } in self.with(is_begin) {
            let own = match (seen.keys, seen.queries) {
                (0, _) => seen.rest.less(&query).choose(self.keys(), 0),
                (_, 0) => -&seen.rest,
                _ => &query - &seen.rest,
            };
            begin = Some(hides.choose(own, 0).max(begin.unwrap_or(long(0))));
        }
        begin.map_or(0.into(), |begin| begin.min(self.keys()))
    }

    /// The mirror of [`Limits::begin`].
    fn end(&self) -> Expr {
        let query = self.with(|it| it == (0, -1)).fold(self.query(), |query, limit| {
            limit.hides.choose(query.min(&limit.seen.rest), &query)
        });
        let mut end = self.keys();
        for Limit { seen, hides } in self.with(|it| it.0 == -1 || it == (0, 1)) {
            let mut own = match (seen.keys, seen.queries) {
                (0, _) => query.less(-&seen.rest).choose(0, self.keys()),
                (_, 0) => &seen.rest + 1,
                _ => &query + &seen.rest + 1,
            };
            // A window of no keys would else still have its tiles reach some.
            for lower in self.with(|it| it == (1, -1) && (seen.keys, seen.queries) == (-1, 1)) {
                own = (&lower.hides * (&lower.seen.rest + &seen.rest).less(0)).choose(0, own);
            }
            end = hides.choose(own.max(0).min(&end), &end);
        }
        end
    }
}
