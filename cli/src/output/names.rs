//! The names of output columns.

use std::collections::{HashMap, HashSet};

use crate::error::{Result, Stop};
use crate::input::Reader;

pub(crate) const BOUNDS: [&str; 2] = ["window_start", "window_end"];

/// The input's columns and then `added`. An input column that has an added name, as in the output
/// of another job, gets `input_` in front.
pub(crate) fn passed_through(input: &Reader, added: &[&str]) -> Vec<String> {
    let own: Vec<_> = input.columns().map(|(_, name)| name.to_owned()).collect();
    let added = owned(added);
    [set_apart(&own, &added, "input_"), added].concat()
}

/// The columns of a join. A name on both sides gets `left_` and `right_` in front.
pub(crate) fn joined(shared: &[&str], left: Vec<String>, right: Vec<String>) -> Vec<String> {
    let shared = owned(shared);
    let apart = |own, other: &[String], prefix| set_apart(own, &[&shared, other].concat(), prefix);
    let (left, right) = (apart(&left, &right, "left_"), apart(&right, &left, "right_"));
    [shared, left, right].concat()
}

fn owned(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.to_owned()).collect()
}

/// Prefixes each of `own` that is among `others`, as often as it takes to make it new.
fn set_apart(own: &[String], others: &[String], prefix: &str) -> Vec<String> {
    let folded =
        |names: &[String]| names.iter().map(|name| name.to_lowercase()).collect::<HashSet<_>>();
    let (others, mut taken) = (folded(others), folded(own));
    let apart = |name: &String| {
        let mut name = name.clone();
        if others.contains(&name.to_lowercase()) {
            name.insert_str(0, prefix);
            while others.contains(&name.to_lowercase()) || !taken.insert(name.to_lowercase()) {
                name.insert_str(0, prefix);
            }
        }
        name
    };
    own.iter().map(apart).collect()
}

/// Makes the names distinct, as keys must be: the second `a` becomes `a_2`.
pub(super) fn numbered(names: &[String]) -> Vec<String> {
    let given: HashSet<_> = names.iter().collect();
    let mut counts = HashMap::new();
    let number = |name: &String| {
        let count = counts.entry(name.clone()).or_insert(0_usize);
        loop {
            *count += 1;
            match format!("{name}_{count}") {
                _ if *count == 1 => return name.clone(),
                numbered if !given.contains(&numbered) => return numbered,
                _ => {}
            }
        }
    };
    names.iter().map(number).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_never_makes_a_name_that_is_taken() {
        let names = joined(&["k"], owned(&["v", "left_v", "a"]), owned(&["V", "k"]));
        assert_eq!(names, ["k", "left_left_v", "left_v", "a", "right_V", "right_k"]);
    }
}
