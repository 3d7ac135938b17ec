//! `slackwater aggregate` against DuckDB's batch query: hourly sums of 2M rows of CSV with 200k keys.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::arguments::Arguments;
use crate::measure::{median, scratch_dir};
use crate::table::Table;
use crate::workloads::{SEED, Size};

const ROWS: u64 = 2_000_000;
const KEYS: u64 = 200_000;
const SPAN_S: u64 = 10 * 3600;
const DISORDER_S: u64 = 60;

const ARGUMENTS: &str = "aggregate rows.csv --time ts --key user --window tumble:1h --delay 1m \
                         --agg sum(amount) --output slackwater.csv";

/// It prints its own time, which leaves out starting Python. Its results need not be in order.
const DUCKDB_SCRIPT: &str = r#"
import duckdb, time
began = time.perf_counter()
duckdb.execute("""
    SET preserve_insertion_order = false;
    COPY (
        SELECT "user", date_trunc('hour', ts) AS window_start,
            window_start + INTERVAL 1 HOUR AS window_end, sum(amount)
        FROM read_csv('rows.csv', header = true, auto_detect = false,
            columns = {'ts': 'TIMESTAMP', 'user': 'VARCHAR', 'amount': 'BIGINT'})
        GROUP BY 1, 2
    ) TO 'duckdb.csv'
""")
print(time.perf_counter() - began)
"#;

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let scratch = scratch_dir(&arguments.dir()?)?;
    let (dir, size) = (scratch.path(), arguments.size());
    write_rows(&dir.join("rows.csv"), size)?;
    let slackwater = std::env::current_exe()?.with_file_name("slackwater");

    let mut seconds = Vec::new();
    for _ in 0..arguments.runs() {
        let began = Instant::now();
        output_of(Command::new(&slackwater).args(ARGUMENTS.split(' ')).current_dir(dir))?;
        let ours = began.elapsed().as_secs_f64();
        let theirs =
            output_of(Command::new("python3").args(["-c", DUCKDB_SCRIPT]).current_dir(dir))?;
        seconds.push([ours, theirs.trim().parse()?]);
        let [ours, theirs] = ["slackwater.csv", "duckdb.csv"].map(|name| results(&dir.join(name)));
        ensure!(ours? == theirs?, "the results differ from DuckDB's");
    }

    let [ours, theirs] = [0, 1].map(|who| median(&seconds, |round| round[who]));
    let mut table = Table::new(&["hourly sums", "M rows/s", "ratio"]);
    for (name, seconds) in [("slackwater aggregate", ours), ("DuckDB", theirs)] {
        let speed = size.of(ROWS) as f64 / seconds / 1e6;
        table.push([name.to_owned(), format!("{speed:.2}"), format!("{:.2}", seconds / ours)]);
    }
    arguments.print(&table)
}

fn write_rows(path: &Path, size: Size) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut out = BufWriter::new(File::create(path)?);
    writeln!(out, "ts,user,amount")?;
    for row in 0..size.of(ROWS) {
        let time_s = row * (SPAN_S - DISORDER_S) / size.of(ROWS) + random.u64(..DISORDER_S);
        let (hour, minute, second) = (time_s / 3600, time_s / 60 % 60, time_s % 60);
        let (user, amount) = (random.u64(..size.of(KEYS)), random.u32(..10_000));
        writeln!(out, "2023-11-14T{hour:02}:{minute:02}:{second:02}Z,user-{user},{amount}")?;
    }
    Ok(out.flush()?)
}

fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Sorted, and with times as DuckDB writes them.
fn results(path: &Path) -> Result<Vec<String>> {
    let text = fs::read_to_string(path)?.replace('T', " ").replace('Z', "");
    let mut lines: Vec<_> = text.lines().skip(1).map(str::to_owned).collect();
    ensure!(!lines.is_empty(), "{} has no results", path.display());
    lines.sort_unstable();
    Ok(lines)
}
