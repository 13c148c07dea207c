//! One user's hash, in the forms that htpasswd files hold.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY as SHA1, SHA1_OUTPUT_LEN, SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::crypt::Crypt;

/// About a second. Tenants choose the cost, and share the threads that pay it.
const MOST_BCRYPT_COST: u32 = 14;

pub(super) const MALFORMED: &str =
    "the hash is cut short or malformed: make it again with `htpasswd -B`";

#[derive(Clone)]
pub(super) enum Hash {
    Bcrypt {
        cost: u32,
        text: Box<str>,
    },
    Crypt(Crypt),
    Sha1 {
        sum: [u8; SHA1_OUTPUT_LEN],
        salt: Box<[u8]>,
    },
    /// The password's SHA-256, so that a comparison does not tell its length.
    Plain(Box<[u8]>),
}

impl Hash {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        if let Some(password) = text.strip_prefix("{PLAIN}") {
            return Ok(Self::Plain(digest(&SHA256, password.as_bytes()).as_ref().into()));
        }
        let text = text.trim_end();
        if let Some(encoded) = text.strip_prefix("{SHA}").or_else(|| text.strip_prefix("{SSHA}")) {
            let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| MALFORMED)?;
            let (sum, salt) = bytes.split_first_chunk().ok_or(MALFORMED)?;
            return Ok(Self::Sha1 { sum: *sum, salt: salt.into() });
        }
        match text.strip_prefix('$').and_then(|text| text.split_once('$')) {
            Some(("2a" | "2b" | "2y", _)) => {
                match text.parse::<bcrypt::HashParts>().map_err(|_| MALFORMED)?.get_cost() {
                    cost @ 4..=MOST_BCRYPT_COST => Ok(Self::Bcrypt { cost, text: text.into() }),
                    _ => Err(format!("bcrypt's cost must be from 4 to {MOST_BCRYPT_COST}")),
                }
            }
            Some(("apr1", rest)) => Crypt::md5("$apr1$", rest).map(Self::Crypt),
            Some(("1", rest)) => Crypt::md5("$1$", rest).map(Self::Crypt),
            Some(("5", rest)) => Crypt::sha256(rest).map(Self::Crypt),
            Some(("6", rest)) => Crypt::sha512(rest).map(Self::Crypt),
            _ => Err("the hash is not bcrypt, MD5, SHA-1 or SHA-2 (DES crypt is not supported): \
                      make it again with `htpasswd -B`"
                .to_owned()),
        }
    }

    /// Roughly, in microseconds.
    pub(super) fn cost(&self) -> u32 {
        match self {
            Self::Bcrypt { cost, .. } => 60 << cost,
            Self::Crypt(crypt) => crypt.cost(),
            Self::Sha1 { .. } | Self::Plain(_) => 0,
        }
    }

    /// Takes as long for a near miss as for any other.
    pub(super) fn matches(&self, password: &[u8]) -> bool {
        let same = |a: &[u8], b: &[u8]| verify_slices_are_equal(a, b).is_ok();
        match self {
            Self::Bcrypt { text, .. } => bcrypt::verify(password, text).unwrap_or(false),
            Self::Crypt(crypt) => same(&crypt.sum_of(password), crypt.sum.as_bytes()),
            Self::Sha1 { sum, salt } => {
                same(digest(&SHA1, &[password, salt].concat()).as_ref(), sum)
            }
            Self::Plain(sum) => same(digest(&SHA256, password).as_ref(), sum),
        }
    }
}
