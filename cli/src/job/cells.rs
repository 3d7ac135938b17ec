//! Cells as they are stored: the key of a row, and the cells that pass through to the output.

use crate::error::Result;
use crate::input::{Column, Input, Record};
use crate::output::Output;

/// The key cells as typed, in an encoding that keeps their order.
pub(crate) type Key = Vec<u8>;

/// Ends each key cell. The cell's own bytes are moved above it, for which UTF-8 leaves room, and
/// it is itself above the two bytes that the store would have to escape.
const KEY_END: u8 = 2;
const KEY_SHIFT: u8 = KEY_END + 1;

#[inline]
pub(super) fn read_key(record: &Record<'_>, columns: &[Column], key: &mut Key) -> Result<()> {
    key.clear();
    for &column in columns {
        key.extend(record.text(column)?.bytes().map(|byte| byte + KEY_SHIFT));
        key.push(KEY_END);
    }
    Ok(())
}

#[inline]
pub(crate) fn write_key(mut key: Key, out: &mut Output) {
    for cell in key.split_inclusive_mut(|&byte| byte == KEY_END) {
        if let [text @ .., _] = cell {
            text.iter_mut().for_each(|byte| *byte -= KEY_SHIFT);
            out.text(text);
        }
    }
}

/// Whether any of its cells is empty.
pub(crate) fn is_null_key(key: &Key) -> bool {
    key.split_inclusive(|&byte| byte == KEY_END).any(|cell| cell.len() == 1)
}

/// Some cells of a row, each followed by a byte that is never in UTF-8.
pub(crate) type Packed = Vec<u8>;

const CELL_END: u8 = 0xff;

/// Packs the same columns of each row.
pub(crate) struct Packer {
    columns: Vec<Column>,
    packed: Packed,
}

impl Packer {
    pub(crate) fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        Self { columns: columns.into_iter().collect(), packed: Packed::new() }
    }

    pub(crate) fn of_all(input: &Input) -> Self {
        Self::new(input.columns().map(|(column, _)| column))
    }

    #[inline]
    pub(crate) fn pack(&mut self, record: &Record<'_>) -> Result<&Packed> {
        self.packed.clear();
        for &column in &self.columns {
            self.packed.extend_from_slice(record.text(column)?.as_bytes());
            self.packed.push(CELL_END);
        }
        Ok(&self.packed)
    }

    /// Writes the cells, or as many nulls.
    #[inline]
    pub(crate) fn write(&self, packed: Option<&Packed>, out: &mut Output) {
        let mut cells =
            packed.into_iter().flat_map(|packed| packed.split(|&byte| byte == CELL_END));
        for _ in &self.columns {
            match cells.next() {
                Some(cell) => out.text(cell),
                None => out.null(),
            }
        }
    }
}
