//! The side-by-side harness behind `benches/compare`; `docs/benchmarks.md` gives the method.
//!
//! - [`roles`]: what a workload asks of an engine, such as being a timer queue.
//! - [`workloads`]: one file each, written against a role.
//! - [`contestants`]: one module an engine, with its variants of each role.
//! - [`measure`]: the instruments for time, answers, memory and disk.
//! - [`compare`]: runs each contestant in a process of its own, checks the answers and reports.
//! - [`trials`]: measurements that are no race between stores, such as the soak.

mod arguments;
mod compare;
mod contestants;
mod measure;
mod roles;
mod table;
mod trials;
mod workloads;

use anyhow::Result;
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
    trials::run_named(&arguments)
}
