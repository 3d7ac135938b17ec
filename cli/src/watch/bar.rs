use indicatif::{ProgressBar, ProgressStyle};

use super::Status;
use crate::console;
use crate::tally::Tally;

const WITH_END: &str = "{bar:20} {percent:>3}% {eta:>3} left  {wide_msg}";
const ENDLESS: &str = "{spinner} {elapsed:>3}  {wide_msg}";

pub(super) struct Bar(&'static ProgressBar);

impl Bar {
    pub(super) fn new() -> Self {
        Self(console::bar())
    }

    pub(super) fn show(&self, status: &Status) {
        let Self(bar) = self;
        let read = status.inputs.iter().map(|input| input.bytes_read).sum();
        let in_all = status.inputs.iter().map(|input| input.bytes_in_all).sum::<Option<u64>>();
        // Once all is read, what is left is closing windows or following, of unknown length.
        let in_all = in_all.filter(|&in_all| read < in_all);
        let template = if in_all.is_some() { WITH_END } else { ENDLESS };
        if let Ok(style) = ProgressStyle::with_template(template) {
            bar.set_style(style);
        }
        let is_first = bar.length().is_none();
        bar.update(|state| {
            state.set_len(in_all.unwrap_or(read));
            state.set_pos(read);
        });
        // A resumed job has not read its first part in no time.
        if is_first {
            bar.reset_eta();
        }
        let tally: Tally = status.inputs.iter().map(|input| input.tally).sum();
        bar.set_message(tally.line(status.emitted));
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
