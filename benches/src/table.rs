//! A table of figures, printed for people or for programs.

use std::io::Write;

use anyhow::Result;
use serde_json::Value;

#[derive(Debug)]
pub(crate) struct Table {
    /// The headings come first.
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(crate) fn new(headings: &[&str]) -> Self {
        Self { rows: vec![headings.iter().map(|&heading| heading.to_owned()).collect()] }
    }

    pub(crate) fn push(&mut self, cells: impl Into<Vec<String>>) {
        self.rows.push(cells.into());
    }

    /// Markdown, aligned so that it also reads well in a terminal. Empty columns are left out.
    pub(crate) fn markdown(&self, out: &mut impl Write) -> Result<()> {
        let cells = |column: usize| self.rows.iter().map(move |row| &row[column]);
        let columns: Vec<_> = (0..self.rows[0].len())
            .filter(|&column| cells(column).skip(1).any(|cell| !cell.is_empty()))
            .map(|column| (column, cells(column).map(String::len).fold(3, usize::max)))
            .collect();
        if columns.is_empty() {
            return Ok(());
        }
        for (index, row) in self.rows.iter().enumerate() {
            let mut rule = String::new();
            for &(column, width) in &columns {
                if column == 0 {
                    write!(out, "| {:<width$} ", row[column])?;
                    rule += &format!("| {:-<width$} ", "");
                } else {
                    write!(out, "| {:>width$} ", row[column])?;
                    rule += &format!("| {:->width$} ", ":");
                }
            }
            writeln!(out, "|")?;
            if index == 0 {
                writeln!(out, "{rule}|")?;
            }
        }
        Ok(writeln!(out)?)
    }

    /// An object a row, with the headings as its fields.
    pub(crate) fn json(&self, out: &mut impl Write) -> Result<()> {
        for row in &self.rows[1..] {
            let value = |cell: &String| cell.parse().map_or(cell.as_str().into(), Value::Number);
            let fields = self.rows[0].iter().cloned().zip(row.iter().map(value));
            writeln!(out, "{}", Value::Object(fields.collect()))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_prints_both_forms() {
        let mut table = Table::new(&["name", "unused", "n"]);
        table.push(["a", "", "12.5"].map(str::to_owned));
        let mut out = Vec::new();
        table.markdown(&mut out).unwrap();
        table.json(&mut out).unwrap();
        let expected = "| name |    n |\n| ---- | ---: |\n| a    | 12.5 |\n\n\
                        {\"n\":12.5,\"name\":\"a\",\"unused\":\"\"}\n";
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }
}
