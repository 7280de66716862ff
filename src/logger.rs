//! The log on standard error, which `ANYDNN_LOG` filters.
//!
//! It does not go through the `log` crate's global logger or level: a Rust host that links the
//! library statically shares those, and could no longer install its own.

use std::fmt::Arguments;
use std::sync::LazyLock;

pub use log::Level;
use log::{Log, Record};

static LOGGER: LazyLock<env_logger::Logger> = LazyLock::new(|| {
    env_logger::Builder::from_env(env_logger::Env::new().filter_or("ANYDNN_LOG", "warn")).build()
});

pub fn write(level: Level, module: &str, message: Arguments) {
    LOGGER.log(&Record::builder().level(level).target(module).args(message).build());
}

/// `log!(Warn, "{name} is ignored")`.
#[macro_export]
macro_rules! log {
    ($level:ident, $($message:tt)+) => {
        $crate::logger::write($crate::logger::Level::$level, module_path!(), format_args!($($message)+))
    };
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capi::boundary::boundary;

    #[test]
    fn a_host_can_still_install_its_logger() {
        boundary(|| Err(crate::invalid!("a failed call is logged")));
        assert_eq!(log::max_level(), log::LevelFilter::Off);
        assert!(log::set_logger(&*LOGGER).is_ok());
    }
}
