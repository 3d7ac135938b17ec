//! `--agg`: a list of `[name=]function(column)`.

use std::str::FromStr;

use crate::error::Cause;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Function {
    Count,
    CountDistinct,
    Sum,
    Min,
    Max,
    Avg,
    First,
    Last,
    Median,
    Lag,
}

impl FromStr for Function {
    type Err = Cause;

    fn from_str(name: &str) -> Result<Self, Cause> {
        const KNOWN: &str = "the functions are count, count_distinct, sum, min, max, avg, first, last, median and lag";
        match name.to_ascii_lowercase().as_str() {
            "count" => Ok(Self::Count),
            "sum" => Ok(Self::Sum),
            "min" => Ok(Self::Min),
            "max" => Ok(Self::Max),
            "avg" => Ok(Self::Avg),
            "first" => Ok(Self::First),
            "last" => Ok(Self::Last),
            "count_distinct" => Ok(Self::CountDistinct),
            "median" => Ok(Self::Median),
            "lag" => Ok(Self::Lag),
            _ => Err(format!("no function {name:?}; {KNOWN}")),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Call {
    /// The output column: the name given, or else the call as it was typed.
    pub(crate) name: String,
    pub(crate) function: Function,
    /// `None` in `count(*)`.
    pub(crate) column: Option<String>,
}

impl FromStr for Call {
    type Err = Cause;

    fn from_str(text: &str) -> Result<Self, Cause> {
        let text = text.trim();
        let malformed = || format!("expected [name=]function(column), found {text:?}");
        let (head, column) =
            text.strip_suffix(')').and_then(|call| call.split_once('(')).ok_or_else(malformed)?;
        let (name, function) = head.split_once('=').unwrap_or((text, head));
        let (name, function) = (name.trim(), function.trim().parse()?);
        let column = match column.trim() {
            "*" if function == Function::Count => None,
            "*" => return Err(format!("only count takes *; {text} needs a column")),
            column => Some(column.to_owned()),
        };
        if name.is_empty() || column.as_deref() == Some("") {
            return Err(malformed());
        }
        Ok(Self { name: name.to_owned(), function, column })
    }
}

#[derive(Debug, Clone)]
pub(crate) struct CallList(pub(crate) Vec<Call>);

impl FromStr for CallList {
    type Err = Cause;

    fn from_str(text: &str) -> Result<Self, Cause> {
        // A column's name may hold commas and brackets of its own, as in `sum(price (net, EUR))`.
        let mut depth = 0;
        let between_calls = |c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth <= 0
        };
        text.split(between_calls).map(str::parse).collect::<Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_splits_only_between_calls() {
        let CallList(calls) = "n = COUNT(*), sum(price (net, a=b))".parse().unwrap();
        let sum = Call {
            name: "sum(price (net, a=b))".into(),
            function: Function::Sum,
            column: Some("price (net, a=b)".into()),
        };
        assert_eq!(
            calls,
            [Call { name: "n".into(), function: Function::Count, column: None }, sum]
        );
    }

    #[test]
    fn malformed_calls_are_refused() {
        for text in ["", "sum", "sum()", "sum(*)", "=sum(v)", "sum(v", "sum(v),", "mode(v)"] {
            assert!(text.parse::<CallList>().is_err(), "{text}");
        }
    }
}
