//! Standard error, which messages share with the progress bar.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;

use indicatif::ProgressBar;

static SHOWN: OnceLock<ProgressBar> = OnceLock::new();

/// The one bar, which the first call makes.
pub(crate) fn bar() -> &'static ProgressBar {
    SHOWN.get_or_init(ProgressBar::no_length)
}

/// Writes a line to standard error. Unlike `eprintln!` it survives that being closed.
pub(crate) fn tell(line: impl Display) {
    let mut text = String::new();
    for c in format!("{line}\n").chars() {
        match c {
            // Names of files and option values may hold what a terminal would obey.
            _ if c.is_control() && c != '\n' => text.extend(c.escape_default()),
            _ => text.push(c),
        }
    }
    above_bar(|| drop(io::stderr().write_all(text.as_bytes())));
}

/// Clears the bar, if there is one, for as long as `write` takes.
fn above_bar(write: impl FnOnce()) {
    match SHOWN.get() {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}
