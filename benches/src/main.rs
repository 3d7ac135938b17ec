//! The side-by-side harness behind `benches/compare`; `docs/performance.md` gives the method.
//!
//! - [`roles`]: what a workload asks of an engine, such as being a timer queue.
//! - [`workloads`]: one file each, written against a role.
//! - [`contestants`]: one module an engine, with its variants of each role.
//! - [`measure`]: one run of one contestant, inside its own process.
//! - [`compare`]: starts those processes, checks their answers and reports.

mod arguments;
mod compare;
mod contestants;
mod measure;
mod roles;
mod workloads;

use anyhow::Result;
use clap::Parser;

use crate::arguments::Arguments;

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let mut out = std::io::stdout().lock();
    if arguments.child {
        Ok(serde_json::to_writer(
            std::io::BufWriter::new(out),
            &compare::run_only_contestant(&arguments)?,
        )?)
    } else {
        compare::run(&arguments, &mut out)
    }
}
