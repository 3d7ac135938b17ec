//! The harness as `benches/compare` runs it, with whichever contestants are compiled in.
#![cfg(target_os = "linux")]
#![expect(clippy::unwrap_used, reason = "a failed step fails the test")]

use std::process::{Command, Output};

use serde_json::Value;

fn compare(arguments: &str) -> Output {
    let dir = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_slackwater-bench"));
    let output = command
        .arg("--tiny")
        .arg("--dir")
        .arg(dir.path())
        .args(arguments.split(' '))
        .output()
        .unwrap();
    assert_eq!(dir.path().read_dir().unwrap().count(), 0, "a store was left behind");
    output
}

fn rows(output: &Output) -> Vec<Value> {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    str::from_utf8(&output.stdout)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn slackwater_answers_every_workload_as_plain_memory_does() {
    let rows = rows(&compare("--json --only slackwater,memory"));
    assert!(rows.len() >= 28);
    for pair in rows.chunks(2) {
        assert_eq!([&pair[0]["engine"], &pair[1]["engine"]], ["slackwater", "memory"]);
        assert_eq!(pair[0]["workload"], pair[1]["workload"]);
        assert_eq!(pair[0]["checksum"], pair[1]["checksum"]);
        assert_ne!(pair[0]["checksum"], "0000000000000000");
        for field in ["ops_per_s", "peak_anon_mib", "peak_rss_mib", "p999_us", "max_us"] {
            assert!(pair[0][field].as_f64().unwrap() > 0.0, "{field}");
        }
        assert_eq!(pair[1]["disk_mib"], 0.0);
    }
}

#[test]
fn the_foreground_runs_one_contestant() {
    let rows = rows(&compare("--json --foreground --only memory/hash-map update-hot"));
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["variant"])), ["hash-map"]);
}

#[test]
fn bad_arguments_are_refused_by_name() {
    for (arguments, complaint) in [
        ("timers", "timers-drain"),
        ("--only memory/hash-map timers-drain", "called memory/hash-map"),
        ("--foreground update-hot", "takes one contestant"),
        ("--foreground --only memory", "takes one workload"),
        ("--runs 2", "--runs"),
    ] {
        let output = compare(arguments);
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && errors.contains(complaint), "{arguments}: {errors}");
    }
}
