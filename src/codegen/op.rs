//! The operations of expressions, and how OpenCL C spells each.

use crate::desc::{DataType, EltwiseAlgorithm};

/// What a value is held in. Mixed operands are converted to the later kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Int,
    Long,
    /// `float`, or `double` in a kernel that touches f64 memory.
    Real,
}

impl Kind {
    pub fn of(data_type: DataType) -> Self {
        match data_type {
            DataType::S64 => Kind::Long,
            _ if data_type.is_integer() => Kind::Int,
            _ => Kind::Real,
        }
    }

    /// The type that holds this kind without loss, where reals are of type `real`.
    pub fn data_type(self, real: DataType) -> DataType {
        match self {
            Kind::Int => DataType::S32,
            Kind::Long => DataType::S64,
            Kind::Real => real,
        }
    }

    pub fn c_type(self) -> &'static str {
        match self {
            Kind::Int => "int",
            Kind::Long => "long",
            Kind::Real => "real",
        }
    }
}

/// The associative operations, by which terms can be reduced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    Sum,
    Product,
    Max,
    Min,
}

impl Combine {
    /// The text of the operation on two values of `kind`.
    pub fn text(self, kind: Kind, a: &str, b: &str) -> String {
        match self {
            Combine::Sum => arithmetic(kind, a, '+', b),
            Combine::Product => arithmetic(kind, a, '*', b),
            Combine::Max => format!("max_{}({a}, {b})", kind.c_type()),
            Combine::Min => format!("min_{}({a}, {b})", kind.c_type()),
        }
    }

    /// The text of its result for no terms.
    pub fn identity_text(self, kind: Kind) -> String {
        let [lowest, highest] = match kind {
            Kind::Int => ["INT_MIN", "INT_MAX"],
            Kind::Long => ["LONG_MIN", "LONG_MAX"],
            Kind::Real => ["-INFINITY", "INFINITY"],
        };
        let value = match self {
            Combine::Sum => "0",
            Combine::Product => "1",
            Combine::Max => lowest,
            Combine::Min => highest,
        };
        format!("({}){value}", kind.c_type())
    }
}

/// Integers are added and multiplied as unsigned, where wrapping is defined.
fn arithmetic(kind: Kind, a: &str, operator: char, b: &str) -> String {
    match kind {
        Kind::Real => format!("((real){a} {operator} (real){b})"),
        _ => format!("({0})((u{0}){a} {operator} (u{0}){b})", kind.c_type()),
    }
}

/// The file with a type's conversions, unless the prelude has them. Less source compiles sooner.
pub(super) fn type_library(data_type: DataType) -> Option<&'static str> {
    (data_type.bits() <= 8).then(|| match Kind::of(data_type) {
        Kind::Real => include_str!("small_floats.cl"),
        _ => include_str!("small_integers.cl"),
    })
}

/// A term about a centre. See `centred.cl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum About {
    /// `exp(value - centre)`
    Exp,
    /// `(value - centre)^2`
    Square,
}

/// The functions of `random.cl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Random {
    RandomBits,
    RandomField,
    Survives,
    RoundRealAtRandom,
    RoundIntegerAtRandom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Combine(Combine),
    /// The reduction of nothing.
    Identity(Combine),
    Sub,
    Div,
    Neg,
    /// A sum, over its count, given that count's reciprocal too.
    Mean,
    Pow,
    Exp,
    Log,
    Abs,
    Sqrt,
    Rsqrt,
    RoughRsqrt,
    Less,
    LessOrEqual,
    Equal,
    /// Whether the operand is this number, which is baked into the kernel.
    Is(usize),
    IsNumber,
    /// The second operand where the first is not zero, else the third.
    Select,
    Convert,
    /// The bits that a store as this type writes.
    Encode(DataType),
    /// What a load would read back after a store as this type.
    Round(DataType),
    /// Of x, alpha and beta.
    Eltwise(EltwiseAlgorithm),
    /// Of the incoming gradient, x, alpha and beta.
    EltwiseBackward(EltwiseAlgorithm),
    Term(About),
    Centre(About),
    Recentre(About),
    Random(Random),
    /// What a kernel computes itself, such as a GEMM's accumulator. Its operands are its axes.
    Supplied,
}

impl Op {
    /// The file that defines its function, unless the prelude or OpenCL does.
    pub(super) fn library(self) -> Option<&'static str> {
        match self {
            Op::Eltwise(_) | Op::EltwiseBackward(_) => Some(include_str!("eltwise.cl")),
            Op::Term(_) | Op::Centre(_) | Op::Recentre(_) => Some(include_str!("centred.cl")),
            Op::Encode(data_type) | Op::Round(data_type) => type_library(data_type),
            Op::Random(_) => Some(include_str!("random.cl")),
            _ => None,
        }
    }

    /// The instructions that it takes on a GPU, about.
    pub fn instructions(self) -> f64 {
        match self {
            Op::Round(_) => 2.0,
            Op::Eltwise(EltwiseAlgorithm::Relu) => 1.0,
            Op::Eltwise(_) | Op::EltwiseBackward(_) | Op::Random(_) => 18.0,
            _ => 1.0,
        }
    }

    /// Its text, from those of its operands. The latest of their kinds is `widest`.
    pub fn text(self, result: Kind, widest: Kind, operands: &[String]) -> String {
        let call = |function: &str| format!("{function}({})", operands.join(", "));
        let compared = |operator: &str| {
            format!("({0}){1} {operator} ({0}){2}", widest.c_type(), operands[0], operands[1])
        };
        let centred = |about, suffix: &str| match about {
            About::Exp => call(&format!("exp_about{suffix}")),
            About::Square => call(&format!("square_about{suffix}")),
        };
        match self {
            Op::Combine(combine) => combine.text(result, &operands[0], &operands[1]),
            Op::Identity(combine) => combine.identity_text(result),
            Op::Sub => arithmetic(result, &operands[0], '-', &operands[1]),
            Op::Div => call("div_real"),
            Op::Neg => call("-"),
            Op::Mean => call("per_count"),
            Op::Pow => call("pow"),
            Op::Exp => call("exp_real"),
            Op::Log => call("log"),
            Op::Abs => call("fabs"),
            Op::Sqrt => call("sqrt"),
            Op::Rsqrt => call("rsqrt_real"),
            Op::RoughRsqrt => call("rough_rsqrt"),
            Op::Less => compared("<"),
            Op::LessOrEqual => compared("<="),
            Op::Equal => compared("=="),
            Op::Is(number) => call(&format!("{number} == ")),
            Op::IsNumber => format!("{0} == {0}", operands[0]),
            Op::Select => format!("{} != 0 ? {} : {}", operands[0], operands[1], operands[2]),
            Op::Convert => call(&format!("({})", result.c_type())),
            Op::Encode(data_type) if data_type.is_integer() && widest != Kind::Real => {
                call(&format!("narrow_{}", data_type.name()))
            }
            Op::Encode(data_type) => call(&format!("encode_{}", data_type.name())),
            Op::Round(DataType::F16) => call("round_f16"),
            Op::Round(DataType::Bf16) => call("round_bf16"),
            Op::Round(data_type) => {
                let bits = Op::Encode(data_type).text(result, widest, operands);
                format!("decode_{}({bits})", data_type.name())
            }
            Op::Eltwise(algorithm) => call(algorithm.name()),
            Op::EltwiseBackward(algorithm) => call(&format!("{algorithm}_backward")),
            Op::Term(about) => centred(about, ""),
            Op::Centre(about) => centred(about, "_centre"),
            Op::Recentre(about) => centred(about, "_recentred"),
            Op::Random(function) => call(&function.to_string()),
            Op::Supplied => unreachable!("a kernel binds what it supplies"),
        }
    }
}
