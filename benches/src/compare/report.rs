//! Prints a workload's rows, for programs or for people.

use std::io::Write;

use anyhow::Result;

use super::summary::Row;

pub(super) fn json(rows: &[Row], out: &mut impl Write) -> Result<()> {
    for row in rows {
        writeln!(out, "{}", serde_json::to_string(row)?)?;
    }
    Ok(())
}

/// A Markdown table, aligned so that it also reads well in a terminal, and the verdict.
pub(super) fn table(workload: &str, rows: &[Row], out: &mut impl Write) -> Result<()> {
    let figures = [
        "M ops/s",
        "ratio",
        "spread",
        "p99.9 us",
        "max ms",
        "anon MiB",
        "RSS MiB",
        "disk MiB",
        "flushed MiB",
        "read MiB",
        "pause ms",
    ];
    let widths = figures.map(|heading| heading.len().max(6));
    let mut line = |name: &str, cells: [String; 11]| {
        let cells: String =
            cells.iter().zip(widths).map(|(cell, width)| format!(" {cell:>width$} |")).collect();
        writeln!(out, "| {name:<32} |{cells}")
    };
    line(workload, figures.map(str::to_owned))?;
    line(&"-".repeat(32), widths.map(|width| "-".repeat(width - 1) + ":"))?;
    for row in rows {
        let cells = [
            format!("{:.3}", row.ops_per_s / 1e6),
            row.ratio.map(|ratio| format!("{ratio:.2}")).unwrap_or_default(),
            format!("{:.2}", row.spread),
            format!("{:.1}", row.p999_us),
            format!("{:.1}", row.max_us / 1e3),
            format!("{:.0}", row.peak_anon_mib),
            format!("{:.0}", row.peak_rss_mib),
            format!("{:.0}", row.disk_mib),
            row.flushed_mib.map(|mib| format!("{mib:.0}")).unwrap_or_default(),
            format!("{:.0}", row.read_mib),
            row.pause_ms.map(|ms| format!("{ms:.2}")).unwrap_or_default(),
        ];
        line(&name(row), cells)?;
    }

    let peers = rows.iter().filter(|row| row.is_peer).filter_map(|row| Some((row.ratio?, row)));
    if let Some((ratio, best)) = peers.min_by(|(a, _), (b, _)| a.total_cmp(b)) {
        writeln!(
            out,
            "\n{workload}: Slackwater runs at {ratio:.2} times the speed of the best peer, {}.",
            name(best)
        )?;
    }
    Ok(writeln!(out)?)
}

fn name(row: &Row) -> String {
    format!("{}/{}{}", row.engine, row.variant, if row.capped { " (capped)" } else { "" })
}
