//! Options (a flag, then the value) and tuples (their fields in turn).

use super::{Codec, EncodeAs};
use crate::Result;

macro_rules! option_form {
    ($encode:ident, $decode:ident, $decode_into:ident) => {
        #[inline]
        fn $encode(&self, out: &mut Vec<u8>) -> Result<()> {
            out.push(u8::from(self.is_some()));
            self.as_ref().map_or(Ok(()), |value| value.$encode(out))
        }

        #[inline]
        fn $decode(input: &mut &[u8]) -> Result<Self> {
            bool::decode(input)?.then(|| T::$decode(input)).transpose()
        }

        #[inline]
        fn $decode_into(&mut self, input: &mut &[u8]) -> Result<()> {
            match (bool::decode(input)?, &mut *self) {
                (false, _) => *self = None,
                (true, Some(value)) => value.$decode_into(input)?,
                (true, None) => *self = Some(T::$decode(input)?),
            }
            Ok(())
        }
    };
}

impl<T: Codec> Codec for Option<T> {
    fn type_name() -> String {
        format!("Option<{}>", T::type_name())
    }

    option_form!(encode, decode, decode_into);
    option_form!(encode_value, decode_value, decode_value_into);
}

impl Codec for () {
    fn type_name() -> String {
        "()".into()
    }

    #[inline]
    fn encode(&self, _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    #[inline]
    fn decode(_: &mut &[u8]) -> Result<Self> {
        Ok(())
    }
}

macro_rules! tuple_form {
    ($encode:ident, $decode:ident, $decode_into:ident; $($field:ident $index:tt)+) => {
        #[inline(always)]
        fn $encode(&self, out: &mut Vec<u8>) -> Result<()> {
            $(self.$index.$encode(out)?;)+
            Ok(())
        }

        #[inline(always)]
        fn $decode(input: &mut &[u8]) -> Result<Self> {
            Ok(($($field::$decode(input)?,)+))
        }

        #[inline]
        fn $decode_into(&mut self, input: &mut &[u8]) -> Result<()> {
            $(self.$index.$decode_into(input)?;)+
            Ok(())
        }
    };
}

macro_rules! tuples {
    ($($($field:ident $index:tt)+;)*) => {$(
        impl<$($field: Codec),+> Codec for ($($field,)+) {
            fn type_name() -> String {
                format!("({})", [$($field::type_name()),+].join(", "))
            }

            tuple_form!(encode, decode, decode_into; $($field $index)+);
            tuple_form!(encode_value, decode_value, decode_value_into; $($field $index)+);
        }
    )*};
}

tuples! {
    A 0;
    A 0 B 1;
    A 0 B 1 C 2;
    A 0 B 1 C 2 D 3;
    A 0 B 1 C 2 D 3 E 4;
    A 0 B 1 C 2 D 3 E 4 F 5;
    A 0 B 1 C 2 D 3 E 4 F 5 G 6;
    A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7;
}

macro_rules! pair_views {
    ($([$($generics:tt)*] $view:ty => ($first:ty, $second:ty);)*) => {$(
        impl<$($generics)*> EncodeAs<($first, $second)> for $view {
            #[inline]
            fn encode_as(&self, out: &mut Vec<u8>) -> Result<()> {
                EncodeAs::<$first>::encode_as(&self.0, out)?;
                EncodeAs::<$second>::encode_as(&self.1, out)
            }

            #[inline]
            fn encode_value_as(&self, out: &mut Vec<u8>) -> Result<()> {
                EncodeAs::<$first>::encode_value_as(&self.0, out)?;
                EncodeAs::<$second>::encode_value_as(&self.1, out)
            }
        }
    )*};
}

pair_views! {
    [T: Codec] (&str, T) => (String, T);
    [T: Codec] (T, &str) => (T, String);
    [] (&str, &str) => (String, String);
}
