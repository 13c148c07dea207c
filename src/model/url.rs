use std::fmt;
use std::str::FromStr;

use http::Uri;
use http::uri::{Authority, PathAndQuery};

use super::Address;
use super::parse::deserialize_from_str;

/// An `http` or `https` URL that the proxy itself calls.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Url {
    pub(crate) https: bool,
    /// As written, for `Host`.
    pub(crate) authority: Authority,
    pub(crate) address: Address,
    pub(crate) target: PathAndQuery,
}

impl FromStr for Url {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("{text:?} is not a URL: write it like \"http://tests:8080/run\"");
        let uri: Uri = text.parse().map_err(|_| invalid())?;
        let (https, default_port) = match uri.scheme_str() {
            Some("http") => (false, 80),
            Some("https") => (true, 443),
            _ => return Err(invalid()),
        };
        let authority = uri.authority().ok_or_else(invalid)?.clone();
        if authority.as_str().contains('@') {
            return Err("a URL cannot hold a user name or a password".to_owned());
        }
        let address = match authority.as_str() == authority.host() {
            true => format!("{authority}:{default_port}").parse()?,
            false => authority.as_str().parse()?,
        };
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let target = format!("{}{query}", uri.path()).parse().map_err(|_| invalid())?;
        Ok(Self { https, authority, address, target })
    }
}

deserialize_from_str!(Url, "a URL such as \"http://tests:8080/run\"", r"(?i:https?)://\S+");

/// Without its path and query, which may hold a secret.
impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}://{}", if self.https { "https" } else { "http" }, self.authority)
    }
}
