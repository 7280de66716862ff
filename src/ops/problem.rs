//! One primitive's whole question, as a value that can key a cache.

use super::parameters::{self, Chain, Home, Term};
use crate::desc::{ArgId, Attr, Format, MemoryDesc, arg};
use crate::error::Result;
use crate::{c_enum, invalid};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub operation: Operation,
    pub propagation: Propagation,
    /// Tensors that are present, each id once. Resolving adds the ones that attributes and
    /// flags imply. The scratchpad is the runtime's, and is never listed.
    pub arguments: Vec<Argument>,
    pub attr: Attr,
    /// The forward problem that a backward one follows. Resolving uses it up.
    pub hint: Option<Box<Problem>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Argument {
    pub id: ArgId,
    pub desc: MemoryDesc,
    pub usage: Usage,
    /// Whether the caller left the layout to the library.
    pub was_any: bool,
    /// A bit for each dim that an execution has filled in.
    pub open_dims: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Usage {
    Input,
    /// Written, and perhaps read first, as under a sum post-op.
    Output,
    /// Answers queries, but an execution need not pass it.
    Unused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Propagation {
    /// For primitives that have no direction, such as reorder.
    Undef,
    ForwardTraining,
    ForwardInference,
    Backward,
    BackwardData,
    BackwardWeights,
}

c_enum!(Propagation: dnnl_prop_kind_t, "a propagation kind" {
    Undef = dnnl_prop_kind_undef,
    ForwardTraining = dnnl_forward_training,
    ForwardInference = dnnl_forward_inference,
    Backward = dnnl_backward,
    BackwardData = dnnl_backward_data,
    BackwardWeights = dnnl_backward_weights,
});

impl Propagation {
    pub fn is_backward(self) -> bool {
        matches!(self, Self::Backward | Self::BackwardData | Self::BackwardWeights)
    }
}

impl Problem {
    /// A problem with no tensors yet, and default attributes.
    pub fn new(operation: impl Into<Operation>, propagation: Propagation) -> Self {
        let operation = operation.into();
        Self { operation, propagation, arguments: Vec::new(), attr: Attr::default(), hint: None }
    }

    pub fn input(mut self, id: ArgId, desc: MemoryDesc) -> Self {
        self.set(id, desc, Usage::Input);
        self
    }

    pub fn output(mut self, id: ArgId, desc: MemoryDesc) -> Self {
        self.set(id, desc, Usage::Output);
        self
    }

    /// Lists a tensor, in place of any with this id. The zero descriptor lists nothing.
    pub fn set(&mut self, id: ArgId, desc: MemoryDesc, usage: Usage) {
        let was_any = desc.format == Format::Any;
        match self.arguments.iter_mut().find(|argument| argument.id == id) {
            Some(listed) => (listed.desc, listed.usage) = (desc, usage),
            None if desc.dims.is_empty() => {}
            None => self.arguments.push(Argument { id, desc, usage, was_any, open_dims: 0 }),
        }
    }

    pub fn argument(&self, id: ArgId) -> Option<&Argument> {
        self.arguments.iter().find(|argument| argument.id == id)
    }

    pub fn desc(&self, id: ArgId) -> Option<&MemoryDesc> {
        self.argument(id).map(|argument| &argument.desc)
    }

    /// A tensor that the primitive cannot do without.
    pub fn required(&self, id: ArgId) -> Result<&MemoryDesc> {
        self.desc(id)
            .ok_or_else(|| invalid!("{} is required, but its descriptor is empty", arg::name(id)))
    }

    /// Gives the tensor the layout that `choose` makes of it, if it is present and `any`.
    pub fn resolve_any(
        &mut self,
        id: ArgId,
        choose: impl FnOnce(&MemoryDesc) -> Result<MemoryDesc>,
    ) -> Result<()> {
        let mut open = self.arguments.iter_mut().filter(|listed| listed.desc.format == Format::Any);
        if let Some(argument) = open.find(|argument| argument.id == id) {
            argument.desc = choose(&argument.desc)?;
        }
        Ok(())
    }

    /// Whether a dim or stride is known only to an execution.
    pub fn has_runtime_dims(&self) -> bool {
        self.arguments.iter().any(|argument| argument.desc.has_runtime_dims_or_strides())
    }
}

macro_rules! operations {
    ($($name:ident($parameters:ty),)+) => {
        /// A primitive's kind, with the parameters that are not tensors.
        #[derive(Clone, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
        #[strum(serialize_all = "snake_case")]
        pub enum Operation {
            $($name($parameters),)+
        }

        $(impl From<$parameters> for Operation {
            fn from(parameters: $parameters) -> Self {
                Self::$name(parameters)
            }
        })+
    };
}

// Each is named as oneDNN spells its primitive.
operations! {
    Attention(parameters::Attention),
    BatchNormalization(parameters::BatchNormalization),
    Binary(parameters::Binary),
    Concat(parameters::Concat),
    Convolution(parameters::Convolution),
    Eltwise(parameters::Eltwise),
    GroupNormalization(parameters::GroupNormalization),
    InnerProduct(parameters::InnerProduct),
    LayerNormalization(parameters::LayerNormalization),
    Lrn(parameters::Lrn),
    Matmul(parameters::Matmul),
    Partition(Partition),
    Pooling(parameters::Pooling),
    Prelu(parameters::Prelu),
    Reduction(parameters::Reduction),
    Reorder(parameters::Reorder),
    Resampling(parameters::Resampling),
    Rnn(parameters::Rnn),
    Route(parameters::Route),
    Scatter(parameters::Scatter),
    Shuffle(parameters::Shuffle),
    Softmax(parameters::Softmax),
    Sum(parameters::Sum),
    TopK(parameters::TopK),
}

impl Operation {
    /// oneDNN's spelling of the kind.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Convolution(it) if it.algorithm.is_transposed() => "deconvolution",
            _ => self.into(),
        }
    }
}

/// The one operation that is made of other problems.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Partition {
    /// For verbose lines: the kinds of its ops, and while those lines are on, its whole graph.
    pub label: String,
    /// Each is dense.
    pub temporaries: Vec<MemoryDesc>,
    pub stages: Vec<Stage>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stage {
    pub call: Option<Call>,
    /// After a call, it takes the result in place of memory.
    pub chain: Option<Chain>,
}

impl Stage {
    pub fn reads(&self, input: Home) -> bool {
        self.call.iter().flat_map(|call| &call.homes).any(|it| it.1 == input)
            || self.chain.as_ref().is_some_and(|chain| chain.reads(input))
    }

    /// The two, if all it does is copy one argument to another.
    pub fn copied_arguments(&self) -> Option<[(ArgId, &MemoryDesc); 2]> {
        let chain = self.chain.as_ref().filter(|_| self.call.is_none())?;
        let ([Term::Load(from)], [(_, to)]) = (&chain.terms[..], &chain.stored[..]) else {
            return None;
        };
        let [Home::Argument(src), Home::Argument(dst)] = [from.home, to.home] else { return None };
        Some([(src, &from.desc), (dst, &to.desc)])
    }
}

/// A resolved problem, and where its tensors are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub problem: Problem,
    pub homes: Vec<(ArgId, Home)>,
}
