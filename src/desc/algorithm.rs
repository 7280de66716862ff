//! The algorithms that both primitives and post-ops name.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EltwiseAlgorithm {
    Relu,
    Tanh,
    Elu,
    Square,
    Abs,
    Sqrt,
    Linear,
    SoftRelu,
    Hardsigmoid,
    Logistic,
    Exp,
    GeluTanh,
    Swish,
    Log,
    Clip,
    ClipV2,
    Pow,
    GeluErf,
    Round,
    Mish,
    Hardswish,
    ReluUseDst,
    TanhUseDst,
    EluUseDst,
    SqrtUseDst,
    LogisticUseDst,
    ExpUseDst,
    ClipV2UseDst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryAlgorithm {
    Add,
    Mul,
    Max,
    Min,
    Div,
    Sub,
    Ge,
    Gt,
    Le,
    Lt,
    Eq,
    Ne,
    Select,
}

/// An `f32` that compares and hashes by its bits, so that it can be part of a cache key.
#[derive(Clone, Copy, Debug, Default)]
pub struct Float(pub f32);

impl PartialEq for Float {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Float {}

impl std::hash::Hash for Float {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}
