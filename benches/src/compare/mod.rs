//! Runs the contestants in turn, each in a process of its own, and reports on them.

mod report;
mod summary;

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use self::summary::Entrant;
use crate::arguments::Arguments;
use crate::contestants::{self, Contestant};
use crate::measure::{self, Run};
use crate::workloads::{self, Workload};

/// A workload and the contestants chosen for it.
struct Heat {
    workload: &'static Workload,
    contestants: Vec<&'static Contestant>,
}

pub(crate) fn run(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    for Heat { workload, contestants } in choose(arguments)? {
        let mut entrants: Vec<_> = contestants
            .into_iter()
            .map(|contestant| Entrant { contestant, runs: Vec::new() })
            .collect();
        if arguments.foreground {
            entrants[0].runs.push(run_only_contestant(arguments)?);
        } else {
            interleave(arguments, workload, &mut entrants)?;
        }
        let rows = summary::summarise(workload, &entrants)?;
        if arguments.json {
            report::json(&rows, out)
        } else {
            report::table(workload.name, &rows, out)
        }?;
    }
    Ok(())
}

/// Makes one run, in this process, of the single workload and contestant that the arguments choose.
pub(crate) fn run_only_contestant(arguments: &Arguments) -> Result<Run> {
    let heats = choose(arguments)?;
    let [Heat { workload, contestants }] = heats.as_slice() else {
        bail!("--foreground takes one workload")
    };
    let [contestant] = contestants.as_slice() else {
        bail!(
            "--foreground takes one contestant: choose with --only from {}",
            list(contestants.iter().copied())
        )
    };
    // Not the system's temporary directory, which is often in memory.
    let dir = match &arguments.dir {
        Some(dir) => dir.clone(),
        None => std::env::current_exe()?.with_file_name(""),
    };
    measure::run(workload, contestant, arguments.size(), Duration::from_secs(arguments.cap), &dir)
}

fn choose(arguments: &Arguments) -> Result<Vec<Heat>> {
    let Arguments { workloads: named, only, .. } = arguments;
    let mut heats: Vec<_> = workloads::ALL
        .iter()
        .filter(|workload| named.is_empty() || named.iter().any(|name| name == workload.name))
        .map(|workload| Heat {
            workload,
            contestants: contestants::all().filter(|c| c.can_run(workload)).collect(),
        })
        .collect();
    let able = || heats.iter().flat_map(|heat| heat.contestants.iter().copied());
    if let Some(unknown) =
        only.iter().find(|name| !able().any(|contestant| contestant.answers_to(name)))
    {
        bail!("no contestant in these workloads is called {unknown}; there are {}", list(able()));
    }
    for heat in &mut heats {
        heat.contestants.retain(|contestant| arguments.selects(contestant));
    }
    heats.retain(|heat| !heat.contestants.is_empty());
    Ok(heats)
}

fn list<'a>(contestants: impl Iterator<Item = &'a Contestant>) -> String {
    let names: std::collections::BTreeSet<_> = contestants.map(Contestant::to_string).collect();
    Vec::from_iter(names).join(", ")
}

/// Every contestant runs once in each round, so that a slow spell of the machine hits them alike.
fn interleave(arguments: &Arguments, workload: &Workload, entrants: &mut [Entrant]) -> Result<()> {
    for round in 1..=arguments.runs {
        for Entrant { contestant, runs } in &mut *entrants {
            let what = format!("{} {contestant}, run {round} of {}", workload.name, arguments.runs);
            let run =
                run_in_child(arguments, workload, contestant).with_context(|| what.clone())?;
            eprintln!(
                "{what}: {:.2} s{}",
                run.end().seconds,
                if run.capped { " (capped)" } else { "" }
            );
            runs.push(run);
        }
    }
    Ok(())
}

fn run_in_child(
    arguments: &Arguments,
    workload: &Workload,
    contestant: &Contestant,
) -> Result<Run> {
    let output = Command::new(std::env::current_exe()?)
        .args(arguments.for_child(workload.name, &contestant.to_string()))
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "the run ended with {}", output.status);
    Ok(serde_json::from_slice(&output.stdout)?)
}
