//! `ONEDNN_VERBOSE`: oneDNN's lines on standard output, which scripts parse.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{LazyLock, Once};
use std::time::{Duration, SystemTime};

use regex_lite::Regex;

use super::decisions;
use crate::desc::environment_variable;
use crate::error::{Error, Result};
use crate::invalid;
use crate::ops::{Description, Problem, describe};
use crate::plan::Plan;
use crate::runtime::host::settings::{switch, understood};
use crate::runtime::host::{devices, system};

const ERROR: u8 = 1;
const WARN: u8 = 2;
const CHECK: u8 = 4;
const DISPATCH: u8 = 8;
const CREATE: u8 = 16;
const EXEC: u8 = 32;
/// With `DISPATCH`: every candidate, and not just each kernel's cheapest.
const DEBUG: u8 = 64;
/// By level.
const LEVELS: [u8; 3] = [0, ERROR | WARN | EXEC, ERROR | WARN | EXEC | CREATE];

struct Verbose {
    flags: AtomicU8,
    /// Matches the kinds of primitive that are shown.
    filter: Option<Regex>,
    has_timestamp: bool,
}

static VERBOSE: LazyLock<Verbose> = LazyLock::new(|| {
    let (flags, filter) = parse(&environment_variable("VERBOSE").unwrap_or_default());
    Verbose { flags: flags.into(), filter, has_timestamp: switch("VERBOSE_TIMESTAMP") }
});

fn parse(list: &str) -> (u8, Option<Regex>) {
    let (mut flags, mut filter) = (ERROR, None);
    for word in list.split(',').map(str::trim) {
        if let Some(pattern) = word.strip_prefix("filter=") {
            let regex = Regex::new(pattern).ok();
            filter = understood("ONEDNN_VERBOSE", word, regex, "a regular expression");
            continue;
        }
        match word.to_lowercase().as_str() {
            "0" | "none" => flags = 0,
            "1" => flags |= LEVELS[1],
            "2" => flags |= LEVELS[2],
            "-1" | "all" => flags |= !DEBUG,
            "error" => flags |= ERROR,
            "warn" => flags |= WARN,
            "check" => flags |= CHECK,
            "dispatch" => flags |= DISPATCH,
            "profile" => flags |= CREATE | EXEC,
            "profile_create" => flags |= CREATE,
            "profile_exec" => flags |= EXEC,
            level if level.starts_with("debuginfo=") && level != "debuginfo=0" => flags |= DEBUG,
            // oneDNN has further words, for parts of its own.
            _ => {}
        }
    }
    (flags, filter)
}

pub fn set_level(level: i32) -> Result<()> {
    let flags = usize::try_from(level).ok().and_then(|level| LEVELS.get(level));
    let flags = flags.ok_or_else(|| invalid!("the verbose level is {level}, not 0, 1 or 2"))?;
    VERBOSE.flags.store(*flags, Relaxed);
    Ok(())
}

pub fn is_profiling() -> bool {
    is_on(CREATE | EXEC)
}

pub(crate) fn shows_creation(problem: &Problem) -> bool {
    is_on(CREATE) && passes_filter(problem)
}

#[inline]
pub(crate) fn shows_execution(problem: &Problem) -> bool {
    is_on(EXEC) && passes_filter(problem)
}

pub(crate) fn shows_dispatch(problem: &Problem) -> bool {
    is_on(DISPATCH) && passes_filter(problem)
}

/// The lines of a plan's decisions, if it has listed them. Those that repeat an earlier one are left out.
pub(crate) fn explain(problem: &Problem, plan: &Plan) {
    let mut shown = Vec::new();
    for lines in plan.decisions.iter().map(|decision| decisions::lines(decision, is_on(DEBUG))) {
        if !shown.contains(&lines) {
            let (Description { kind, shape, .. }, number) = (describe(problem), shown.len() + 1);
            lines.iter().for_each(|line| {
                print(&format!("primitive,create:dispatch,{kind},{shape},{number},{line}"))
            });
            shown.push(lines);
        }
    }
}

/// The line of one creation or execution. `words` go after the problem's auxiliary ones.
pub(crate) fn timed(
    operation: &str,
    engine: &str,
    problem: &Problem,
    name: &str,
    words: &str,
    time: Duration,
) {
    let Description { kind, prop, descs, attrs, aux, shape } = describe(problem);
    let aux = aux + words;
    let aux = aux.trim_start();
    let milliseconds = crate::ops::describe::number(time.as_secs_f32() * 1e3);
    print(&format!(
        "primitive,{operation},{engine},{kind},{name},{prop},{descs},{attrs},{aux},{shape},\
         {milliseconds}"
    ));
}

/// The line of a failed call.
pub fn report(error: &Error) {
    let (flag, label) = match error {
        Error::Invalid(_) => (CHECK, "primitive,create:check"),
        Error::InvalidGraph(_) | Error::InvalidOp(_) | Error::InvalidShape(_) => {
            (CHECK, "graph,create:check")
        }
        Error::Unimplemented(_) => (DISPATCH, "primitive,create:dispatch"),
        Error::OutOfMemory(_) | Error::Runtime(_) => (ERROR, "common,error,runtime"),
        Error::LastImplementation => return,
    };
    if is_on(flag) {
        let sentence = error.to_string().replace('\n', " ");
        // A primitive's sentences start with its name, which is a field of its own here.
        match sentence.split_once(": ").filter(|(name, _)| !name.contains(' ')) {
            Some((name, cause)) => print(&format!("{label},{name},{cause}")),
            None if flag == ERROR => print(&format!("{label},{sentence}")),
            None => print(&format!("{label},common,{sentence}")),
        }
    }
}

/// Goes to the log, and to the verbose output where that is asked for.
pub(crate) fn warn(sentence: &str) {
    crate::log!(Warn, "{sentence}");
    if is_on(WARN) {
        print(&format!("common,warn,runtime,{}", sentence.replace('\n', " ")));
    }
}

fn is_on(flags: u8) -> bool {
    VERBOSE.flags.load(Relaxed) & flags != 0
}

fn passes_filter(problem: &Problem) -> bool {
    VERBOSE.filter.as_ref().is_none_or(|filter| filter.is_match(problem.operation.name()))
}

fn print(fields: &str) {
    static HEADER: Once = Once::new();
    // Errors alone get no header, which would start the drivers that may just have failed.
    if is_on(!(ERROR | DEBUG)) {
        HEADER.call_once(|| system::print(&header()));
    }
    let now = SystemTime::UNIX_EPOCH.elapsed().ok().filter(|_| VERBOSE.has_timestamp);
    let stamp = now.map(|now| format!("{:.6},", now.as_secs_f64() * 1e3)).unwrap_or_default();
    system::print(&format!("onednn_verbose,v1,{stamp}{fields}\n"));
}

fn header() -> String {
    let mut lines = vec![
        format!("info,oneDNN v3.13.4 (commit anyDNN {})", env!("CARGO_PKG_VERSION")),
        "info,cpu,runtime:sequential,nthr:1".into(),
        "info,gpu,runtime:OpenCL".into(),
    ];
    for (index, device) in devices::for_gpu_engines().unwrap_or_default().iter().enumerate() {
        if let Ok(device) = device.describe() {
            let [name, driver] = [device.name, device.driver].map(|text| text.replace(',', ""));
            lines.push(format!("info,gpu,engine,{index},name:{name},driver_version:{driver}"));
        }
    }
    let stamp = if VERBOSE.has_timestamp { "timestamp," } else { "" };
    lines.push(format!(
        "primitive,info,template:{stamp}operation,engine,primitive,implementation,prop_kind,\
         memory_descriptors,attributes,auxiliary,problem_desc,exec_time"
    ));
    lines.iter().map(|line| format!("onednn_verbose,v1,{line}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_add_up_from_left_to_right() {
        for (list, want) in [
            ("", ERROR),
            ("none", 0),
            ("1", LEVELS[1]),
            ("all,0,check", CHECK),
            ("PROFILE_CREATE, dispatch", ERROR | CREATE | DISPATCH),
            ("debuginfo=5,profile", ERROR | DEBUG | CREATE | EXEC),
        ] {
            assert_eq!(parse(list).0, want, "{list}");
        }
    }

    #[test]
    fn a_filter_is_a_regular_expression() {
        let filter = parse("1,filter=conv|matmul").1.unwrap();
        assert!(filter.is_match("deconvolution") && !filter.is_match("reorder"));
        assert!(parse("filter=(").1.is_none());
    }
}
