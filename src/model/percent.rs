//! Parts of a whole.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

use super::parse::{Scalar, written_as};

/// From 0 to 100, in hundredths. Written like `5`, `0.5` or `"5%"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Scalar")]
pub(crate) struct Percent(u16);

written_as!(Percent, either([number(0.0, 100.0), text(PERCENT)]));

impl Percent {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const ALL: Self = Self(10_000);

    pub(crate) const fn whole(percent: u16) -> Self {
        Self::of_basis_points(percent * 100)
    }

    pub(crate) const fn of_basis_points(basis_points: u16) -> Self {
        if basis_points < Self::ALL.0 { Self(basis_points) } else { Self::ALL }
    }

    pub(crate) fn basis_points(self) -> u16 {
        self.0
    }

    /// From 0 to 1.
    pub(crate) fn ratio(self) -> f64 {
        f64::from(self.0) / 1e4
    }

    /// From 0 to 100.
    pub(crate) fn number(self) -> f64 {
        f64::from(self.0) / 1e2
    }

    /// What it leaves of the whole.
    pub(crate) fn rest(self) -> Self {
        Self(Self::ALL.0 - self.0)
    }

    /// This part of `total`, rounded up.
    pub(crate) fn of(self, total: u32) -> u32 {
        (u64::from(total) * u64::from(self.0)).div_ceil(10_000) as u32
    }
}

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.strip_suffix('%').unwrap_or(text).trim().parse::<f64>().ok();
        match number.filter(|number| (0.0..=100.0).contains(number)).map(|number| number * 100.0) {
            Some(points) if (points - points.round()).abs() < 1e-6 => {
                Ok(Self(points.round() as u16))
            }
            Some(_) => Err(format!("{text} is too fine: a percentage has at most two decimals")),
            None => Err(format!("{text:?} is not a percentage: write a number from 0 to 100")),
        }
    }
}

impl TryFrom<Scalar> for Percent {
    type Error = String;

    fn try_from(Scalar(text): Scalar) -> Result<Self, String> {
        text.parse()
    }
}

impl Serialize for Percent {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_f64(self.number())
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{}%", self.number()))
    }
}

/// A number of pods or endpoints, written like `3` or `"80%"`. It is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Scalar")]
pub(crate) enum Amount {
    Count(u32),
    Share(Percent),
}

written_as!(Amount, either([number(1.0, u32::MAX.into()), text(PERCENT)]));

impl Amount {
    pub(crate) fn of(self, total: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Share(share) => share.of(total).max(1),
        }
    }
}

impl TryFrom<Scalar> for Amount {
    type Error = String;

    fn try_from(Scalar(text): Scalar) -> Result<Self, String> {
        let amount = match text.ends_with('%') {
            true => Some(text.parse()?).filter(|share| *share > Percent::NONE).map(Self::Share),
            false => text.parse().ok().filter(|count| *count > 0).map(Self::Count),
        };
        amount.ok_or_else(|| {
            format!("{text:?} is not a count or a percentage over 0: write it like 3 or \"80%\"")
        })
    }
}
