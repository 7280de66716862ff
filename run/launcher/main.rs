//! `anydnn run COMMAND...`: becomes the command, with the auditor in its environment.

// Rust's own start-up ignores SIGPIPE and opens closed streams, which the command would inherit.
#![no_main]

mod command;
mod environment;

use std::env;
use std::ffi::{OsString, c_int};

const USAGE: &str = "\
usage: anydnn run COMMAND [ARGUMENT...]

Starts a program that was built for oneDNN 3 on anyDNN, and its child processes too.
ANYDNN_LIBRARY names another build of the library.";

/// The statuses are those of `env`, so that they are seldom the command's own.
enum Failure {
    Setup(String),
    CannotRun(String),
    NotFound(String),
}

#[unsafe(no_mangle)]
extern "C" fn main() -> c_int {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    let words: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
    let failure = match words.iter().map(AsRef::as_ref).collect::<Vec<&str>>()[..] {
        ["-h" | "--help", ..] | ["run", "-h" | "--help", ..] => {
            println!("{USAGE}");
            return 0;
        }
        ["run", "--", _, ..] => run(&arguments[2..]),
        ["run", first, ..] if !first.starts_with('-') => run(&arguments[1..]),
        [] | ["run", ..] => Failure::Setup(format!("it takes a command\n{USAGE}")),
        [other, ..] => Failure::Setup(format!(
            "this program has no command {other:?}; the Python package anydnn has more\n{USAGE}"
        )),
    };
    let (status, message) = match failure {
        Failure::Setup(message) => (125, message),
        Failure::CannotRun(message) => (126, message),
        Failure::NotFound(message) => (127, message),
    };
    eprintln!("anydnn run: {message}");
    status
}

fn run(words: &[OsString]) -> Failure {
    match environment::for_command() {
        Ok(variables) => command::exec(words, &variables),
        Err(message) => Failure::Setup(message),
    }
}
