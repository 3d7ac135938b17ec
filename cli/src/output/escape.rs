//! Keeps text from being taken for anything else, in each format.

use crate::number::Decimal;

#[inline]
pub(super) fn delimited<const SEPARATOR: u8>(text: &[u8], out: &mut Vec<u8>) {
    if !text.iter().any(|&byte| byte == SEPARATOR || matches!(byte, b'"' | b'\n' | b'\r')) {
        return out.extend_from_slice(text);
    }
    out.push(b'"');
    for &byte in text {
        out.push(byte);
        out.extend((byte == b'"').then_some(byte));
    }
    out.push(b'"');
}

#[inline]
pub(super) fn json(text: &[u8], out: &mut Vec<u8>) {
    if text.iter().any(|byte| matches!(byte, b'"' | b'\\' | ..0x20)) {
        // Writing a string to memory cannot fail.
        let _ = serde_json::to_writer(out, &String::from_utf8_lossy(text));
    } else {
        out.push(b'"');
        out.extend_from_slice(text);
        out.push(b'"');
    }
}

/// Puts an apostrophe wherever a formula could start. That is also inside a cell, because a
/// spreadsheet that parts cells at semicolons or tabs does not see quotes that follow a comma.
pub(super) fn defuse(text: &[u8], out: &mut Vec<u8>) {
    if text.starts_with(b"-") && Decimal::parse(text).is_ok() {
        return out.extend_from_slice(text);
    }
    for piece in text.split_inclusive(|byte| matches!(byte, b';' | b'\t' | b'\n' | b'\r')) {
        let is_first = piece.as_ptr() == text.as_ptr();
        if starts_formula(piece) || is_first && matches!(piece, [b'\t' | b'\n' | b'\r']) {
            out.push(b'\'');
        }
        out.extend_from_slice(piece);
    }
}

fn starts_formula(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text);
    let is_skipped = |c: char| c.is_whitespace() || c.is_control() || c == '"';
    text.trim_start_matches(is_skipped).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}
