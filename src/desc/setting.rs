//! oneDNN's environment variables.

/// The value of `ONEDNN_<name>`, or else of `DNNL_<name>`. An empty one counts as unset.
pub fn environment_variable(name: &str) -> Option<String> {
    let read = |prefix| std::env::var(format!("{prefix}_{name}")).ok();
    ["ONEDNN", "DNNL"].into_iter().filter_map(read).find(|value| !value.is_empty())
}
