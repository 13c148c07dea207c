//! A setting that is `true`, `false`, or a table of its details.

use std::fmt;
use std::iter::empty;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde::de::{self, Deserializer};

use crate::model::{Compression, Hsts, written_as};

/// `true` is the empty table, and `false` is `None`.
pub(crate) struct Switch<T>(pub(crate) Option<T>);

written_as!(Switch<T> where T, either([of::<bool>(), of::<T>()]));

/// The table of a [`Switch`].
pub(super) trait Details {
    /// Shown in the error for a value of another type.
    const EXAMPLE: &str;
}

impl Details for Compression {
    const EXAMPLE: &str = "{ min_size = \"1KiB\" }";
}

impl Details for Hsts {
    const EXAMPLE: &str = "{ max_age = \"365d\" }";
}

impl<'de, T: Deserialize<'de> + Details> Deserialize<'de> for Switch<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Visitor(PhantomData)).map(Self)
    }
}

struct Visitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + Details> de::Visitor<'de> for Visitor<T> {
    type Value = Option<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "true, or a table such as {}", T::EXAMPLE)
    }

    fn visit_bool<E: de::Error>(self, on: bool) -> Result<Option<T>, E> {
        on.then(|| T::deserialize(MapDeserializer::new(empty::<(&str, &str)>()))).transpose()
    }

    fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Option<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(table)).map(Some)
    }
}
