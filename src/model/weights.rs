use std::fmt;
use std::str::FromStr;

use serde::de::{self, Deserialize, Deserializer};

use super::Name;
use super::parse::{items, written_as};

/// The relative weights of a split. At least one is positive.
#[derive(Clone, Debug)]
pub(crate) struct Weights {
    by_name: Vec<(Name, f64)>,
    first_written: Name,
}

impl Weights {
    /// A split of one.
    pub(crate) fn only(name: Name) -> Self {
        Self { by_name: vec![(name.clone(), 1.0)], first_written: name }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Name, f64)> {
        self.by_name.iter().map(|(name, weight)| (name, *weight))
    }

    pub(crate) fn first_written(&self) -> &Name {
        &self.first_written
    }

    /// The one-line form, with `unit` after each weight. The variant that was first stays first.
    pub(crate) fn line(&self, unit: &str) -> String {
        let mut all = Vec::from_iter(self.iter());
        all.sort_by_key(|(name, _)| **name != self.first_written);
        Vec::from_iter(all.iter().map(|(name, weight)| format!("{name}={weight}{unit}"))).join(", ")
    }

    fn new(mut written: Vec<(Name, Weight)>) -> Result<Self, String> {
        let Some(first_written) = written.first().map(|(name, _)| name.clone()) else {
            return Err("the split is empty: name at least one variant and its weight".to_owned());
        };
        written.sort_by(|a, b| a.0.cmp(&b.0));
        if let Some([(name, _), _]) = written.array_windows().find(|[a, b]| a.0 == b.0) {
            return Err(format!("`{name}` is in the split twice: keep one"));
        }
        let total: f64 = written.iter().map(|(_, weight)| weight.value).sum();
        if total == 0.0 {
            return Err("every weight is 0: give at least one variant a positive weight".to_owned());
        }
        if written.iter().any(|(_, weight)| weight.percent) {
            // A bare 0 means the same either way.
            if let Some((name, _)) = written.iter().find(|(_, w)| !w.percent && w.value > 0.0) {
                return Err(format!("`{name}` has no `%`: write it on every weight, or on none"));
            }
            if (total - 100.0).abs() > 1e-6 {
                let total = (total * 1e6).round() / 1e6;
                return Err(format!(
                    "the percentages add up to {total}: make it 100, or drop the `%` for relative weights"
                ));
            }
        }
        let by_name = written.into_iter().map(|(name, weight)| (name, weight.value)).collect();
        Ok(Self { by_name, first_written })
    }
}

/// The order of a split does not change who gets which variant.
impl PartialEq for Weights {
    fn eq(&self, other: &Self) -> bool {
        self.by_name == other.by_name
    }
}

/// The one-line form: `shop-v1=99, shop-v2=1`.
impl FromStr for Weights {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let entry = |item: &str| {
            let (name, weight) = item.split_once('=').ok_or_else(|| {
                format!("{item:?} is not `variant=weight`: write a split like `v1=99.5, v2=0.5`")
            })?;
            Ok((name.trim().parse()?, weight.trim().parse()?))
        };
        Self::new(items(text).map(entry).collect::<Result<_, String>>()?)
    }
}

written_as!(
    Weights,
    either([by_name::<Weight>(), line_of(&text(&format!(r"{NAME}\s*=\s*{PERCENT}")))])
);

impl<'de> Deserialize<'de> for Weights {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Weights;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("variants and their weights, such as { v1 = 99, v2 = 1 }")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Weights, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Weights, A::Error> {
                let written = std::iter::from_fn(|| map.next_entry().transpose());
                Weights::new(written.collect::<Result<_, _>>()?).map_err(de::Error::custom)
            }
        }

        input.deserialize_any(Visitor)
    }
}

/// One weight as it was written.
struct Weight {
    value: f64,
    percent: bool,
}

impl Weight {
    /// With these bounds no sum or quotient of weights overflows.
    const MIN: f64 = 1e-9;
    const MAX: f64 = 1e12;

    fn new(value: f64, percent: bool) -> Result<Self, String> {
        if value < 0.0 {
            Err(format!("the weight {value} is negative: use 0 to send a variant nothing"))
        } else if value == 0.0 || (Self::MIN..=Self::MAX).contains(&value) {
            Ok(Self { value: value.abs(), percent })
        } else {
            let (min, max) = (Self::MIN, Self::MAX);
            Err(format!("{value:e} cannot be a weight: use 0, or a number from {min:e} to {max:e}"))
        }
    }
}

impl FromStr for Weight {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.strip_suffix('%');
        match number.unwrap_or(text).trim().parse() {
            Ok(value) => Self::new(value, number.is_some()),
            Err(_) => Err(format!("{text:?} is not a weight: write it like 90, 0.5 or 10%")),
        }
    }
}

written_as!(Weight, either([number(0.0, Self::MAX), text(PERCENT)]));

impl<'de> Deserialize<'de> for Weight {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = Weight;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a weight such as 90, 0.5 or \"10%\" (a name with a dot needs quotes)")
            }

            fn visit_f64<E: de::Error>(self, value: f64) -> Result<Weight, E> {
                Weight::new(value, false).map_err(E::custom)
            }

            fn visit_i64<E: de::Error>(self, value: i64) -> Result<Weight, E> {
                self.visit_f64(value as f64)
            }

            fn visit_u64<E: de::Error>(self, value: u64) -> Result<Weight, E> {
                self.visit_f64(value as f64)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Weight, E> {
                text.trim().parse().map_err(E::custom)
            }
        }

        input.deserialize_any(Visitor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_one_line_form_is_read_as_people_type_it() {
        let clean: Weights = "a=99.5,b=0.5".parse().unwrap();
        assert_eq!(clean.iter().map(|(_, weight)| weight).collect::<Vec<_>>(), [99.5, 0.5]);
        for text in [" b = 0.5 , a = 99.5, ", "a=99.5%, b=0.5 %", "\u{feff}a=99.5\r\nb=.5\r\n"] {
            assert_eq!(text.parse().as_ref(), Ok(&clean), "{text:?}");
        }
    }

    #[test]
    fn a_split_that_cannot_be_served_says_why() {
        for (text, cause) in [
            ("", "empty"),
            ("a=0, b=0", "every weight is 0"),
            ("a=-1, b=2", "negative"),
            ("a=NaN", "NaN cannot be a weight"),
            ("a=inf", "inf cannot be a weight"),
            ("a=1, a=2", "twice"),
            ("a=90%, b=5%", "add up to 95"),
            ("a=90%, b=10", "`b` has no `%`"),
            ("a=99,5, b=0,5", "\"5\" is not `variant=weight`"),
        ] {
            let error = text.parse::<Weights>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
