use std::str::FromStr;

use crate::error::Cause;

/// One term of `--order-by`: `column [asc|desc]`.
#[derive(Debug, Clone)]
pub(crate) struct OrderTerm {
    pub(crate) column: String,
    pub(crate) is_descending: bool,
}

impl FromStr for OrderTerm {
    type Err = Cause;

    fn from_str(text: &str) -> Result<Self, Cause> {
        let (column, is_descending) = match text.trim().rsplit_once(char::is_whitespace) {
            Some((column, word)) if word.eq_ignore_ascii_case("desc") => (column, true),
            Some((column, word)) if word.eq_ignore_ascii_case("asc") => (column, false),
            _ => (text, false),
        };
        match column.trim() {
            "" => Err("expected a column, and then perhaps asc or desc".into()),
            column => Ok(Self { column: column.to_owned(), is_descending }),
        }
    }
}
