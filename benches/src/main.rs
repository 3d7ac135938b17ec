//! The side-by-side harness behind `benches/compare`; `docs/benchmarks.md` gives the method.
//!
//! - [`roles`]: what a workload asks of an engine, such as being a timer queue.
//! - [`workloads`]: one file each, written against a role.
//! - [`contestants`]: one module an engine, with its variants of each role.
//! - [`measure`]: one run of one contestant, inside its own process.
//! - [`compare`]: starts those processes, checks their answers and reports.
//! - [`trials`]: measurements that are no race between stores, such as the soak.

mod arguments;
mod compare;
mod contestants;
mod measure;
mod roles;
mod table;
mod trials;
mod workloads;

use anyhow::{Context, Result};
use clap::Parser;

use crate::arguments::Arguments;

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let mut out = std::io::stdout().lock();
    if arguments.child {
        let run = compare::run_only_contestant(&arguments)?;
        return Ok(serde_json::to_writer(std::io::BufWriter::new(out), &run)?);
    }
    if let Some(path) = &arguments.replay {
        return compare::replay(&arguments, path, &mut out);
    }
    if arguments.growth {
        arguments.print(&compare::growth(&arguments)?)?;
    } else {
        compare::run(&arguments, &mut out)?;
    }
    let mut named =
        trials::ALL.iter().filter(|(name, _)| arguments.workloads.iter().any(|n| n == name));
    named.try_for_each(|(name, trial)| trial(&arguments).with_context(|| format!("{name} failed")))
}
