//! The names of output columns.

use crate::error::{Result, Stop};
use crate::input::Input;

pub(crate) const BOUNDS: [&str; 2] = ["window_start", "window_end"];

/// The input's columns and then `added`. An input column that has an added name, as in the output
/// of another job, gets `input_` in front.
pub(crate) fn passed_through(input: &Input, added: &[&str]) -> Vec<String> {
    let own = input.columns().map(|(_, name)| {
        let mut name = name.to_owned();
        if added.contains(&&name[..]) {
            while added.contains(&&name[..]) || input.columns().any(|(_, other)| other == name) {
                name.insert_str(0, "input_");
            }
        }
        name
    });
    own.chain(added.iter().map(|&name| name.to_owned())).collect()
}

/// For names that come from the options.
pub(crate) fn check_distinct(names: &[&str]) -> Result<()> {
    match names.iter().enumerate().find(|&(index, name)| names[..index].contains(name)) {
        None => Ok(()),
        Some((_, name)) => Err(Stop::Usage(format!(
            "two output columns would be called {name:?}; name an aggregate as in n=count(*), \
             and each key once"
        ))),
    }
}
