use std::fmt::Display;

use super::{Column, Input};
use crate::error::{Cause, Quoted, Result, Stop};
use crate::number::{Decimal, Notation};

/// One row. Once `check` has passed, it has a cell for each column of the header.
pub(crate) struct Record<'a> {
    pub(super) input: &'a Input,
    pub(super) text: &'a [u8],
    pub(super) line: u64,
    /// What is wrong with the cell after those that were split off.
    pub(super) defect: Option<&'static str>,
}

impl<'a> Record<'a> {
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        let (found, expected) = (self.input.cells.len(), self.input.header.names.len());
        match self.defect {
            Some(cause) => Err(self.fault(Some(Column(found)), cause)),
            None if found == expected => Ok(()),
            None => Err(self
                .fault(None, format!("the header has {expected} cells, but this row has {found}"))),
        }
    }

    /// The row as it stands in the input, with its line end if it has one.
    pub(crate) fn raw(&self) -> &'a [u8] {
        self.text
    }

    #[inline]
    pub(crate) fn cell(&self, Column(index): Column) -> &'a [u8] {
        self.input.cells.get(self.text, index)
    }

    #[inline]
    pub(crate) fn is_null(&self, column: Column) -> bool {
        let cell = self.cell(column).trim_ascii();
        cell.is_empty() || self.input.nulls.iter().any(|null| null.as_bytes() == cell)
    }

    /// The cell as it was typed.
    #[inline]
    pub(crate) fn text(&self, column: Column) -> Result<&'a str> {
        self.read(column, |cell| {
            str::from_utf8(cell).map_err(|_| {
                format!(
                    "{} is not UTF-8; name the encoding, such as --encoding windows-1252",
                    Quoted(cell)
                )
            })
        })
    }

    #[inline]
    pub(crate) fn number(&self, column: Column) -> Result<Decimal> {
        self.read(column, |cell| Notation::read(&self.input.notations[column.0], cell.trim_ascii()))
    }

    /// As `number`, but `None` for a cell that is a number in no notation.
    pub(crate) fn number_if_any(&self, column: Column) -> Result<Option<Decimal>> {
        Notation::could_be_number(self.cell(column).trim_ascii())
            .then(|| self.number(column))
            .transpose()
    }

    /// Reads a cell, and says where it stands if that fails.
    #[inline]
    pub(crate) fn read<T>(
        &self,
        column: Column,
        read: impl FnOnce(&'a [u8]) -> Result<T, Cause>,
    ) -> Result<T> {
        read(self.cell(column)).map_err(|cause| self.fault(Some(column), cause))
    }

    pub(crate) fn fault(&self, column: Option<Column>, cause: impl Display) -> Stop {
        Stop::BadRow(format!("{}: {cause}", self.input.place(self.line, column)))
    }
}
