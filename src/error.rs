//! Failures as values: the variant gives the C status, the sentence names the cause.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The call is malformed.
    #[error("{0}")]
    Invalid(String),
    /// A graph's ops do not connect, or it is not ready for the call.
    #[error("{0}")]
    InvalidGraph(String),
    /// A graph's op does not suit its kind.
    #[error("{0}")]
    InvalidOp(String),
    /// The shapes of a graph's tensors disagree.
    #[error("{0}")]
    InvalidShape(String),
    /// The call is well formed, but cannot be run here. Callers fall back on this.
    #[error("{0}")]
    Unimplemented(String),
    #[error("{0}")]
    OutOfMemory(String),
    /// The driver or the system failed.
    #[error("{0}")]
    Runtime(String),
    #[error("the primitive descriptor has no further implementation")]
    LastImplementation,
}

pub type Result<T> = std::result::Result<T, Error>;

/// An [`Error::Invalid`] with a formatted sentence.
#[macro_export]
macro_rules! invalid {
    ($($sentence:tt)+) => { $crate::error::Error::Invalid(format!($($sentence)+)) };
}

/// An [`Error::Unimplemented`] with a formatted sentence.
#[macro_export]
macro_rules! unsupported {
    ($($sentence:tt)+) => { $crate::error::Error::Unimplemented(format!($($sentence)+)) };
}

/// `Ok(())` where the rule holds, else an [`Error::Invalid`] with a formatted sentence.
#[macro_export]
macro_rules! require {
    ($rule:expr, $($sentence:tt)+) => {
        if $rule { Ok(()) } else { Err($crate::invalid!($($sentence)+)) }
    };
}
