//! A setting that is `true`, `false`, or a table of its details.

use std::fmt;
use std::iter::empty;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde::de::{self, Deserializer};

/// `true` is the empty table.
pub(super) fn switch_or_table<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
    expecting: &'static str,
) -> Result<Option<T>, D::Error> {
    struct Visitor<T>(&'static str, PhantomData<T>);

    impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
        type Value = Option<T>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str(self.0)
        }

        fn visit_bool<E: de::Error>(self, on: bool) -> Result<Option<T>, E> {
            on.then(|| T::deserialize(MapDeserializer::new(empty::<(&str, &str)>()))).transpose()
        }

        fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Option<T>, A::Error> {
            T::deserialize(MapAccessDeserializer::new(table)).map(Some)
        }
    }

    input.deserialize_any(Visitor(expecting, PhantomData))
}

#[cfg(test)]
pub(super) fn schema<T: schemars::JsonSchema>(
    _: &mut schemars::SchemaGenerator,
) -> schemars::Schema {
    use crate::model::schema::{either, of};
    either([of::<bool>(), of::<T>()])
}
