use crate::error::Result;
use crate::input::{Column, Record};
use crate::number::Decimal;
use crate::output::Output;

/// What one call takes from one row.
#[derive(Debug, Clone)]
pub(crate) enum Argument {
    Null,
    Present,
    Number(Decimal),
    Text(Text),
}

/// A cell that is passed on as it came.
#[derive(Debug, Clone)]
pub(crate) struct Text {
    pub(super) text: String,
    pub(super) is_json: bool,
}

impl Text {
    pub(super) fn read(record: &Record<'_>, column: Column) -> Result<Self> {
        Ok(Self { text: record.text(column)?.into(), is_json: record.is_json(column) })
    }

    pub(super) fn write(&self, out: &mut Output) {
        if self.is_json { out.json(self.text.as_bytes()) } else { out.text(self.text.as_bytes()) }
    }
}
