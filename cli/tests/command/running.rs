//! A job that runs beside its test.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use crate::folder::Folder;

pub(crate) const SIGINT: i32 = 2;
pub(crate) const SIGTERM: i32 = 15;

/// It is killed when dropped.
pub(crate) struct Running {
    pub(crate) child: Child,
    messages: BufReader<ChildStderr>,
}

impl Folder {
    pub(crate) fn start(&self, line: &str) -> Running {
        let mut command = self.command(line);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Running { messages: BufReader::new(child.stderr.take().unwrap()), child }
    }

    /// Resumes a job on a pipe, which holds it between what it has `seen` and the `rest` while
    /// `note` is added to its `output`. It fails, and leaves the file that it had staged.
    pub(crate) fn alter_output_under(
        &self,
        line: &str,
        [seen, rest]: [&str; 2],
        output: &str,
        note: &str,
    ) {
        let mut job = self.start(line);
        let mut pipe = job.child.stdin.take().unwrap();
        pipe.write_all(seen.as_bytes()).unwrap();
        assert!(job.next_message().starts_with("resuming"));
        self.append(output, note);
        pipe.write_all(rest.as_bytes()).unwrap();
        drop(pipe);
        job.fails(&format!("{output} was altered while the job ran"));
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, name: &str, contents: &str) {
        wait_until(|| self.bytes(name).len() >= contents.len());
        assert_eq!(self.read(name), contents);
    }
}

impl Running {
    pub(crate) fn next_message(&mut self) -> String {
        let mut line = String::new();
        self.messages.read_line(&mut line).unwrap();
        line
    }

    pub(crate) fn send(&self, signal: i32) {
        let kill = format!("kill -{signal} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Its exit status, or the signal that ended it as a negative number, and its messages.
    #[track_caller]
    pub(crate) fn end(mut self) -> (i32, String) {
        wait_until(|| self.child.try_wait().unwrap().is_some());
        let (status, mut messages) = (self.child.wait().unwrap(), String::new());
        self.messages.read_to_string(&mut messages).unwrap();
        (status.code().unwrap_or_else(|| -status.signal().unwrap()), messages)
    }

    #[track_caller]
    pub(crate) fn stop(self, signal: i32) -> String {
        self.send(signal);
        let (status, messages) = self.end();
        assert_eq!(status, -signal, "{messages}");
        messages
    }

    #[track_caller]
    pub(crate) fn fails(self, cause: &str) {
        let (status, messages) = self.end();
        assert!(status == 1 && messages.contains(cause), "{status}: {messages}");
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// The limit is only there to end a test that hangs.
#[track_caller]
pub(crate) fn wait_until(mut has_happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !has_happened() {
        assert!(started.elapsed() < Duration::from_secs(300), "it never happened");
        thread::sleep(Duration::from_millis(1));
    }
}
