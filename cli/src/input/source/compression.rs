//! gzip and zstd, known by their first bytes. A file may be several such streams end to end.

use std::fmt::Display;
use std::io;

use flate2::{Decompress, FlushDecompress, Status};
use zstd::stream::raw::{Decoder, Operation};

use super::conversion::{Choice, Converter};

pub(super) fn choose(start: &[u8]) -> Choice {
    let unsupported = |tool: &str| {
        Err(io::Error::other(format!(
            "it is compressed with {tool}, and only gzip and zstd are read; \
             pipe it through `{tool} -dc`"
        )))
    };
    match start {
        [0x1f, 0x8b, ..] => Ok(Some(Box::new(Gzip(None)))),
        // The second starts a skippable frame, as `pzstd` writes them.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Ok(Some(Box::new(Zstd {
                decoder: Decoder::new()?,
                is_in_frame: false,
                is_drained: true,
            })))
        }
        [0xfd, b'7', b'z', b'X', ..] => unsupported("xz"),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => unsupported("bzip2"),
        [0x04, 0x22, 0x4d, 0x18, ..] => unsupported("lz4"),
        _ => Ok(None),
    }
}

fn damaged(format: &str, error: impl Display) -> io::Error {
    io::Error::other(format!("its {format} data cannot be read: {error}"))
}

const CUT_SHORT: &str = "it is cut short";

/// The member that is being read, if any.
struct Gzip(Option<Decompress>);

impl Converter for Gzip {
    fn convert(
        &mut self,
        input: &[u8],
        out: &mut [u8],
        is_last: bool,
    ) -> io::Result<(usize, usize)> {
        // Tape and block devices pad a file with zeros.
        if self.0.is_none() && matches!(input, [] | [0, ..]) {
            return Ok((input.iter().take_while(|&&byte| byte == 0).count(), 0));
        }
        let member = self.0.get_or_insert_with(|| Decompress::new_gzip(15));
        let before = (member.total_in(), member.total_out());
        let status = member.decompress(input, out, FlushDecompress::None);
        let moved = (member.total_in() - before.0, member.total_out() - before.1);
        match status.map_err(|error| damaged("gzip", error))? {
            Status::StreamEnd => self.0 = None,
            _ if is_last && moved == (0, 0) => return Err(damaged("gzip", CUT_SHORT)),
            _ => {}
        }
        Ok((moved.0 as usize, moved.1 as usize))
    }
}

struct Zstd {
    decoder: Decoder<'static>,
    is_in_frame: bool,
    /// Whether it needs input to give more. It fails if it is asked in vain too often.
    is_drained: bool,
}

impl Converter for Zstd {
    fn convert(
        &mut self,
        input: &[u8],
        out: &mut [u8],
        is_last: bool,
    ) -> io::Result<(usize, usize)> {
        if self.is_drained && input.is_empty() {
            let is_cut_short = is_last && self.is_in_frame;
            return if is_cut_short { Err(damaged("zstd", CUT_SHORT)) } else { Ok((0, 0)) };
        }
        let status = self.decoder.run_on_buffers(input, out).map_err(|error| {
            let is_long = error.to_string().contains("too much memory");
            let hint = if is_long { "; pipe it through `zstd -dc --long=31`" } else { "" };
            damaged("zstd", format_args!("{error}{hint}"))
        })?;
        self.is_in_frame = status.remaining > 0;
        self.is_drained = !self.is_in_frame || status.bytes_written < out.len();
        match (status.bytes_read, status.bytes_written) {
            (0, 0) if is_last && self.is_in_frame => Err(damaged("zstd", CUT_SHORT)),
            moved => Ok(moved),
        }
    }
}
