//! Files as people save them give what a clean one does.

use crate::folder::Folder;

const JOB: &str =
    "aggregate in.csv --time ts --key city --window tumble:1d --agg total=sum(amount)";
const HEADER: &str = "city,window_start,window_end,total\n";
const CLEAN: &str =
    "ts,city,amount\n2013-07-15,Zürich,1400.5\n2013-07-15,Zürich,\n2013-07-15,Zürich,2\n";

#[test]
fn other_spellings_of_a_file_give_the_same_result() {
    let utf_16: Vec<_> =
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin: Vec<_> = CLEAN.chars().map(|c| c as u8).collect();
    let texts = [
        (CLEAN.to_owned(), ""),
        (CLEAN.trim_end().to_owned(), ""),
        (format!("\u{feff}{CLEAN}"), ""),
        (CLEAN.replace('\n', "\r\n"), ""),
        (CLEAN.replace('\n', "\r"), ""),
        (CLEAN.replace('\n', "\n\n,,\n"), ""),
        (CLEAN.replace(',', "\t"), ""),
        (CLEAN.replace(',', "|"), ""),
        (CLEAN.replace(',', ", "), ""),
        (format!("sep=;\n{}", CLEAN.replace(',', ";")), ""),
        (format!("Sales, by city\n\n{CLEAN}"), ""),
        (CLEAN.replace("ts,city,amount", " TS ,City,\"Amount\""), ""),
        (CLEAN.replace(",\n", ",NULL\n"), ""),
        (CLEAN.replace(",\n", ",-\n"), "--null -"),
        (CLEAN.replace("1400", "1\u{a0}400"), "--decimal point"),
        (CLEAN.replace(',', ";").replace("1400.5", "1.400,5"), "--decimal comma"),
        (CLEAN.replace("2013-07-15", "15.07.2013"), "--time-format %d.%m.%Y"),
    ];
    let files = texts.map(|(text, options)| (text.into_bytes(), options));
    let expected = format!("{HEADER}Zürich,2013-07-15T00:00:00Z,2013-07-16T00:00:00Z,1402.5\n");
    for (file, options) in
        files.into_iter().chain([(utf_16, ""), (latin, "--encoding windows-1252")])
    {
        let results = Folder::with(&file).results(&format!("{JOB} {options}"));
        assert_eq!(results, expected, "{:?}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn an_empty_file_or_a_bare_header_is_an_empty_result() {
    for file in ["", "\n\n", "ts,city,amount", "ts,city,amount\n"] {
        assert_eq!(Folder::with(file).results(JOB), HEADER);
    }
}
