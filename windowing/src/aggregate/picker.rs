use std::fmt;

/// Takes a value from a row. It is boxed so that each aggregate has a type that can be written down.
pub(super) struct Picker<R: ?Sized, T>(Box<Function<R, T>>);

type Function<R, T> = dyn Fn(&R) -> Option<T> + Send + Sync;

impl<R: ?Sized, T> Picker<R, T> {
    pub(super) fn new(pick: impl Fn(&R) -> Option<T> + Send + Sync + 'static) -> Self {
        Self(Box::new(pick))
    }

    #[inline]
    pub(super) fn pick(&self, row: &R) -> Option<T> {
        (self.0)(row)
    }
}

impl<R: ?Sized, T> fmt::Debug for Picker<R, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
