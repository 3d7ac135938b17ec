//! A job's figures in the text format of Prometheus.

use std::fmt::{Display, Write};

use jiff::Timestamp;
use slackwater_windowing::state::Stats;

use super::{InputStatus, PartitionStatus, Status};

/// A metric whose name ends in `_total` is a counter, and any other a gauge.
struct Page(String);

pub(super) fn page(status: &Status, stats: &Stats) -> String {
    let mut page = Page(String::new());
    page.add_inputs(&status.inputs);
    if status.inputs.iter().any(|input| !input.partitions.is_empty()) {
        page.add_partitions(&status.inputs);
    }
    page.add("rows_emitted_total", "Results.", status.emitted);
    if let Some(watermark) = seconds(status.watermark) {
        page.add("watermark_seconds", "The event time up to which results are out.", watermark);
    }
    page.add("checkpoints_total", "Checkpoints completed by this run.", status.checkpoints);
    if let Some(last) = status.last_checkpoint {
        let age = (Timestamp::now().as_millisecond() - last.taken_at_ms).max(0) as f64 / 1e3;
        page.add("checkpoint_age_seconds", "Time since the last checkpoint was taken.", age);
        let read: u64 = status.inputs.iter().map(|input| input.tally.read).sum();
        page.add("checkpoint_lag_rows", "Rows read since then.", read - last.rows_read);
    }
    page.add("memory_used_bytes", "Memory that state takes.", stats.memory_used);
    page.add("memory_budget_bytes", "Memory that state may take.", stats.memory_budget);
    page.add("table_bytes", "State on disk.", stats.table_bytes);
    page.add("stalls_total", "Times that the job had to wait for the disk.", stats.stalls);
    page.add("stall_seconds_total", "How long it waited.", stats.stalled_for.as_secs_f64());
    page.add("stalled", "1 while it waits.", u8::from(stats.stall.is_some()));
    page.0
}

impl Page {
    fn add(&mut self, name: &str, help: &str, value: impl Display) {
        self.add_labelled(name, help, [(String::new(), value)]);
    }

    fn add_labelled(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (String, impl Display)>,
    ) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ =
            writeln!(self.0, "# HELP slackwater_{name} {help}\n# TYPE slackwater_{name} {kind}");
        for (labels, value) in samples {
            let _ = writeln!(self.0, "slackwater_{name}{labels} {value}");
        }
    }

    fn add_inputs(&mut self, inputs: &[InputStatus]) {
        let mut add = |name, help, value: fn(&InputStatus) -> Option<f64>| {
            let samples = labelled(inputs)
                .filter_map(|(labels, input)| Some((format!("{{{labels}}}"), value(input)?)));
            self.add_labelled(name, help, samples);
        };
        add("rows_read_total", "Rows read.", |input| Some(input.tally.read as f64));
        add("rows_late_total", "Rows that came too late.", |input| Some(input.tally.late as f64));
        add("rows_rejected_total", "Rows rejected.", |input| Some(input.tally.rejected as f64));
        add("input_position_bytes", "How far it is read.", |input| Some(input.bytes_read as f64));
        add("input_size_bytes", "Its size.", |input| Some(input.bytes_in_all? as f64));
        add("input_watermark_seconds", "Its own watermark.", |input| seconds(input.watermark));
        add("input_idle", "1 while it is idle.", |input| Some(u8::from(input.is_idle).into()));
    }

    fn add_partitions(&mut self, inputs: &[InputStatus]) {
        let mut add = |name, help, value: fn(&PartitionStatus) -> Option<f64>| {
            let samples = labelled(inputs).flat_map(|(labels, input)| {
                input.partitions.iter().filter_map(move |partition| {
                    Some((
                        format!("{{{labels},partition=\"{}\"}}", partition.number),
                        value(partition)?,
                    ))
                })
            });
            self.add_labelled(name, help, samples);
        };
        add("partition_offset", "The next offset to read.", |it| Some(it.offset as f64));
        add("partition_lag", "Offsets that are left to read.", |it| Some(it.lag as f64));
        add("partition_watermark_seconds", "Its own watermark.", |it| seconds(it.watermark));
        add("partition_idle", "1 while it is idle.", |it| Some(it.is_idle.into()));
        add("partition_holds_time_back", "1 if the watermark waits for it.", |it| {
            Some(it.holds_time_back.into())
        });
    }
}

fn labelled(inputs: &[InputStatus]) -> impl Iterator<Item = (String, &InputStatus)> {
    // Both sides of a join may be one file.
    inputs.iter().zip(["left", "right"]).map(|(input, side)| {
        let side = if inputs.len() > 1 { format!(",side=\"{side}\"") } else { "".into() };
        (format!("input=\"{}\"{side}", escaped(&input.name)), input)
    })
}

/// `None` before the first row and after the last.
fn seconds(watermark: i64) -> Option<f64> {
    (watermark != i64::MIN && watermark != i64::MAX).then_some(watermark as f64 / 1e3)
}

fn escaped(label: &str) -> String {
    label.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}
