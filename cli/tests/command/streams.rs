//! Compressed inputs, pipes, and the limits that keep reading within bounded memory.

use std::io::Write;
use std::process::Stdio;

use crate::encoders::{gzip, zstd};
use crate::folder::Folder;

const JOB: &str = "--time ts --time-format ms --window tumble:1d --agg n=count(*),s=sum(v)";

/// Several buffers' worth.
fn csv() -> Vec<u8> {
    let rows: String = (0..60_000).map(|row| format!("{row},{row}\n")).collect();
    format!("ts,v\n{rows}").into()
}

const RESULTS: &str = "window_start,window_end,n,s\n0,86400000,60000,1799970000\n";

#[test]
fn gzip_and_zstd_are_known_by_their_bytes() {
    let json: String = (0..60_000).map(|row| format!("{{\"ts\":{row},\"v\":{row}}}\n")).collect();
    let csv = csv();
    let (front, back) = csv.split_at(300_001);
    let skippable = b"\x50\x2a\x4d\x18\x01\0\0\0x".to_vec();
    for (name, file) in [
        ("in.csv.gz", gzip(&csv)),
        ("in.csv.zst", zstd(&csv)),
        ("in.jsonl.gz", gzip(json.as_bytes())),
        ("in.jsonl.zst", zstd(json.as_bytes())),
        ("members", [gzip(front), gzip(b""), gzip(back), vec![0; 512]].concat()),
        ("frames", [skippable, zstd(front), zstd(b""), zstd(back)].concat()),
        ("unpacked.gz", csv.clone()),
    ] {
        let results = Folder::with("").and(name, file).results(&format!("aggregate {name} {JOB}"));
        assert_eq!(results, RESULTS, "{name}");
    }
}

#[test]
fn a_pipe_may_be_compressed_too() {
    let folder = Folder::with("");
    let mut command = folder.command(&format!("aggregate - {JOB}"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(&gzip(&csv())).unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, RESULTS.as_bytes());
}

#[test]
fn damaged_compression_stops_the_job() {
    let job = format!("aggregate in.csv {JOB} --rejects bad.csv");
    for (format, file) in [("gzip", gzip(&csv())), ("zstd", zstd(&csv()))] {
        let cause = format!("in.csv: its {format} data cannot be read: ");
        for len in [5, file.len() / 2, file.len() - 1] {
            Folder::with(&file[..len]).fails(&job, 1, &format!("{cause}it is cut short"));
        }
        let mut flipped = file.clone();
        flipped[file.len() / 2] ^= 1;
        Folder::with(flipped).fails(&job, 1, &cause);
        Folder::with([&file[..], b"1,2\n3,4\n"].concat()).fails(&job, 1, &cause);
    }
}

#[test]
fn other_kinds_of_file_are_named() {
    for (start, cause) in [
        (&b"\xfd7zXZ\0"[..], "pipe it through `xz -dc`"),
        (b"BZh91AY&SY", "pipe it through `bzip2 -dc`"),
        (b"\x04\x22\x4d\x18\x64", "pipe it through `lz4 -dc`"),
        (b"\x28\xb5\x2f\xfd\x00\xa8\x01\0\0", "pipe it through `zstd -dc --long=31`"),
        (b"PK\x03\x04\x14\0", "a zip archive or a workbook"),
        (b"PAR1\x15\x04", "Parquet"),
        (b"\0\0\0\0\0\0", "not text"),
    ] {
        Folder::with(start).fails(&format!("aggregate in.csv {JOB}"), 1, cause);
    }
}

#[test]
fn the_record_limit_is_exact_and_adjustable() {
    for (start, end) in
        [("ts,v,note\n1,1,\"", "\"\n"), ("\n{\"ts\":1,\"v\":1,\"note\":\"", "\"}\n")]
    {
        let fixed = start.split_once('\n').unwrap().1.len() + end.len();
        let file = |len: usize| Folder::with(format!("{start}{}{end}", "x".repeat(len - fixed)));
        let job = format!("aggregate in.csv {JOB} --rejects bad --max-record");
        assert!(file(2_048).results(&format!("{job} 2KiB")).ends_with(",1,1\n"));
        let cause =
            "line 2: the record is over 2 KiB; unless a quote is left open, raise --max-record";
        file(2_049).fails(&format!("{job} 2KiB"), 1, cause);
        assert!(file(17 << 20).results(&format!("{job} 17MiB")).ends_with(",1,1\n"));
        assert!(file(99).results(&format!("{job} 128MiB")).ends_with(",1,1\n"));
        file(99).fails(&format!("{job} 129MiB"), 2, "from 1KiB to 128MiB");
    }
    let commas = format!("ts,v\n{}\n", ",".repeat(200_000));
    Folder::with(commas).fails(&format!("aggregate in.csv {JOB}"), 1, "over 100000 cells");
}

#[test]
fn an_endless_record_is_refused_when_it_reaches_the_limit() {
    for (start, filler) in [("ts,v\n1,\"", "x\n"), ("{\"ts\":", "[["), ("", "  "), ("", "ts")] {
        let folder = Folder::with("");
        let mut command = folder.command(&format!("aggregate - {JOB}"));
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (mut pipe, mebibyte) = (child.stdin.take().unwrap(), filler.repeat(1 << 19));
        pipe.write_all(start.as_bytes()).unwrap();
        let taken = (0..64).take_while(|_| pipe.write_all(mebibyte.as_bytes()).is_ok()).count();
        drop(pipe);
        let messages = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
        assert!(taken < 24 && messages.contains("is over 16 MiB"), "{taken} MiB: {messages}");
    }
}

#[test]
#[cfg(unix)]
fn nothing_from_a_file_or_its_name_can_drive_a_terminal() {
    let name = "\u{1b}[2J.csv";
    for (file, options) in [
        ("ts,\u{1b}[2J\u{9b}\u{202e}\n", ""),
        ("ts,v\n\u{1b}[2J\u{9b}\u{202e},1\n", ""),
        ("ts,v\n2013-07-15\u{1b}[2J\u{9b}\u{202e},1\n", "--time-format %F"),
        ("ts,v\n2013-07-15 \u{1b}[2J\u{9b}\u{202e},1\n", "--time-format %F~%Q"),
        ("{\"ts\":1,\"\\u001b[2J\u{9b}\u{202e}\":1}\n", ""),
    ] {
        let job = format!("aggregate {name} --time ts --window tumble:1d --agg sum(v) {options}");
        let messages = Folder::with("").and(name, file).run(&job).messages;
        let is_escaped = messages.matches("\\u{1b}[2J").count() >= 2;
        assert!(is_escaped && !messages.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{messages:?}");
    }
}
