//! The environment variables of the runtime, read once.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::LazyLock;

use crate::desc::environment_variable;
use crate::device::Tier;

const DEFAULT_CACHE_MB: u64 = 1024;

#[derive(Debug, PartialEq)]
pub struct Settings {
    /// Part of the name of a device or of its platform, in lower case.
    pub device: Option<String>,
    /// `None` turns the disk cache off.
    pub cache_dir: Option<PathBuf>,
    pub cache_bytes: u64,
    /// The fastest tier allowed.
    pub tier: Tier,
    /// See [`crate::device::Target::preferred`].
    pub kernels: Vec<String>,
    pub dump_dir: Option<PathBuf>,
    pub trace_file: Option<PathBuf>,
}

pub fn settings() -> &'static Settings {
    static SETTINGS: LazyLock<Settings> =
        LazyLock::new(|| Settings::read(|name| std::env::var_os(name)));
    &SETTINGS
}

impl Settings {
    fn read(variable: impl Fn(&str) -> Option<OsString>) -> Self {
        let text = |name| {
            let value = variable(name)?.to_string_lossy().trim().to_lowercase();
            Some(value).filter(|value| !value.is_empty())
        };
        let path = |value: OsString| std::path::absolute(value).ok();
        let megabytes = text("ANYDNN_CACHE_MB")
            .and_then(|value| understood("ANYDNN_CACHE_MB", &value, value.parse().ok(), "a count"))
            .unwrap_or(DEFAULT_CACHE_MB);
        let cache_dir = match variable("ANYDNN_CACHE_DIR") {
            Some(value) => path(value),
            None => dirs::cache_dir().map(|dir| dir.join("anydnn")),
        };
        let tier = text("ANYDNN_TIER").and_then(|value| {
            let tier = Tier::ALL.into_iter().find(|tier| tier.name() == value);
            understood("ANYDNN_TIER", &value, tier, "hopper, mma, portable or general")
        });
        let kernels = text("ANYDNN_KERNEL").unwrap_or_default();
        let kernels = kernels.split(',').map(str::trim).filter(|name| !name.is_empty());
        Self {
            device: text("ANYDNN_DEVICE"),
            cache_dir: cache_dir.filter(|_| megabytes > 0),
            cache_bytes: megabytes.saturating_mul(1 << 20),
            tier: tier.unwrap_or(Tier::Hopper),
            kernels: kernels.map(String::from).collect(),
            dump_dir: variable("ANYDNN_DUMP").and_then(path),
            trace_file: variable("ANYDNN_TRACE").and_then(path),
        }
    }
}

/// One of oneDNN's variables that any number but 0 turns on.
pub(crate) fn switch(name: &str) -> bool {
    let read = |value: String| {
        understood(&format!("ONEDNN_{name}"), &value, value.trim().parse::<i64>().ok(), "0 or 1")
    };
    environment_variable(name).and_then(read).is_some_and(|number| number != 0)
}

/// Passes `parsed` on, with a warning where there is none.
pub fn understood<T>(name: &str, value: &str, parsed: Option<T>, expected: &str) -> Option<T> {
    if parsed.is_none() {
        crate::log!(Warn, "{name}={value} is ignored, since it is not {expected}");
    }
    parsed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Settings {
        Settings::read(|name| variables.iter().find(|set| set.0 == name).map(|set| set.1.into()))
    }

    #[test]
    fn reads_each_variable() {
        let settings = read(&[
            ("ANYDNN_DEVICE", " H100 "),
            ("ANYDNN_CACHE_DIR", "/Cache"),
            ("ANYDNN_CACHE_MB", "3"),
            ("ANYDNN_TIER", "Portable"),
            ("ANYDNN_KERNEL", "Hopper:128x256, mma,"),
            ("ANYDNN_DUMP", "kernels"),
            ("ANYDNN_TRACE", "/Trace.json"),
        ]);
        let want = Settings {
            device: Some("h100".into()),
            cache_dir: Some("/Cache".into()),
            cache_bytes: 3 << 20,
            tier: Tier::Portable,
            kernels: vec!["hopper:128x256".into(), "mma".into()],
            dump_dir: Some(std::env::current_dir().unwrap().join("kernels")),
            trace_file: Some("/Trace.json".into()),
        };
        assert_eq!(settings, want);
    }

    #[test]
    fn an_empty_directory_or_no_room_turns_the_disk_cache_off() {
        assert_eq!(read(&[("ANYDNN_CACHE_DIR", "")]).cache_dir, None);
        assert_eq!(read(&[("ANYDNN_CACHE_DIR", "/c"), ("ANYDNN_CACHE_MB", "0")]).cache_dir, None);
    }

    #[test]
    fn a_value_that_makes_no_sense_leaves_the_default() {
        for value in ["", "-1", "fast", "1e400", "99999999999999999999999"] {
            assert_eq!(read(&[("ANYDNN_CACHE_MB", value), ("ANYDNN_TIER", value)]), read(&[]));
        }
        assert_eq!(read(&[("ANYDNN_CACHE_MB", &u64::MAX.to_string())]).cache_bytes, u64::MAX);
    }
}
