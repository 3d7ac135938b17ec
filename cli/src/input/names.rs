//! Finds a column by its name, whatever its case and the spaces round it.

use crate::error::{Cause, Quoted};

pub(super) fn matches(names: &[String], wanted: &str) -> impl Iterator<Item = usize> {
    let wanted = wanted.trim().to_lowercase();
    (0..names.len()).filter(move |&index| names[index].trim().to_lowercase() == wanted)
}

/// An exact match comes first.
pub(super) fn find(names: &[String], wanted: &str) -> Result<usize, Cause> {
    let loose: Vec<_> = matches(names, wanted).collect();
    let exact: Vec<_> = loose.iter().copied().filter(|&index| names[index] == wanted).collect();
    match *if exact.is_empty() { loose } else { exact } {
        [index] => Ok(index),
        [a, b, ..] => Err(format!("{wanted:?} could be column {} or column {}", a + 1, b + 1)),
        [] => Err(format!("no column {wanted:?}; the columns are {}", listed(names))),
    }
}

pub(super) fn distinct(wanted: &[&str]) -> Vec<String> {
    let mut names: Vec<_> = wanted.iter().map(|&name| name.to_owned()).collect();
    names.sort();
    names.dedup();
    names
}

fn listed(names: &[String]) -> String {
    const SHOWN: usize = 100;
    let shown = names.iter().take(SHOWN).map(|name| Quoted(name.as_bytes()).to_string());
    let mut list = shown.collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN {
        list += ", ...";
    }
    if names.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER)) {
        list += " (the text is not UTF-8; name its encoding, such as --encoding windows-1252)";
    }
    list
}
