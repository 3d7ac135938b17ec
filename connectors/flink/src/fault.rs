//! Every failure, as the text of a Java exception.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

#[cfg(not(panic = "unwind"))]
compile_error!("a panic must unwind to become an exception; aborting would end the JVM");

pub(crate) type Result<T> = std::result::Result<T, Fault>;

#[derive(Debug, Clone)]
pub(crate) struct Fault(Box<str>);

impl Fault {
    #[cold]
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string().into())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<slackwater_state::Error> for Fault {
    #[cold]
    fn from(error: slackwater_state::Error) -> Self {
        Self::new(format_args!("{:?}: {error}", error.kind()))
    }
}

impl From<jni::errors::Error> for Fault {
    #[cold]
    fn from(error: jni::errors::Error) -> Self {
        Self::new(error)
    }
}

/// Turns a panic into a fault. The caller must not trust what `work` was changing.
#[inline(always)]
pub(crate) fn catching<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Fault::new(format_args!("the native library panicked: {message}")))
    })
}
