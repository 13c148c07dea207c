use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;

use super::parse::deserialize_from_str;

/// A range of addresses. A bare address is a range of one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cidr(IpNet);

impl Cidr {
    pub(crate) fn any_contains(ranges: &[Self], address: IpAddr) -> bool {
        ranges.iter().any(|range| range.0.contains(&address))
    }
}

impl FromStr for Cidr {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        range
            .map(Self)
            .map_err(|_| format!("{text:?} is not an address range: write it like \"10.0.0.0/8\""))
    }
}

deserialize_from_str!(
    Cidr,
    "an address range such as \"10.0.0.0/8\"",
    "[0-9a-fA-F]*[.:][0-9a-fA-F.:]+(/[0-9]+)?"
);

impl fmt::Display for Cidr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
