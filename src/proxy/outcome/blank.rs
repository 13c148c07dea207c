//! Tells a body with nothing in it, also if it is compressed, and without decoding it.

use http::Response;
use http::header::CONTENT_ENCODING;
use http_body::Body;

/// No coding makes more bytes than this of nothing.
const LONGEST: u8 = 32;
/// A gzip stream ends in the checksum and the length of its content, of four bytes each.
const GZIP_TRAILER: u8 = 8;

#[derive(Clone, Copy)]
pub(super) enum Blank {
    /// A body of up to this many bytes has no room for content.
    UpTo(u8),
    /// Encoders pad gzip in several ways, so this counts the zeros in which the body ends.
    Gzip(u8),
}

impl Blank {
    pub(super) fn of(response: &Response<impl Body>) -> Self {
        let may_be = response.body().size_hint().lower() <= LONGEST.into();
        match may_be.then(|| response.headers().get(CONTENT_ENCODING)).flatten().map(AsRef::as_ref)
        {
            Some(b"gzip") => Self::Gzip(0),
            Some(b"br") => Self::UpTo(4),
            Some(b"deflate") => Self::UpTo(8),
            Some(b"zstd") => Self::UpTo(9),
            _ => Self::UpTo(0),
        }
    }

    pub(super) fn pass(&mut self, data: &[u8]) {
        match self {
            Self::Gzip(_) if data.len() > LONGEST.into() => *self = Self::UpTo(0),
            Self::Gzip(zeros) => {
                let count =
                    |zeros: u8, byte: &u8| if *byte == 0 { zeros.saturating_add(1) } else { 0 };
                *zeros = data.iter().fold(*zeros, count);
            }
            Self::UpTo(_) => {}
        }
    }

    /// Whether the whole body, which had this many bytes, was blank.
    pub(super) fn is(self, bytes: u64) -> bool {
        match self {
            Self::UpTo(most) => bytes <= most.into(),
            Self::Gzip(zeros) => bytes == 0 || bytes <= LONGEST.into() && zeros >= GZIP_TRAILER,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_blank(coding: &str, hex: &str) -> bool {
        let response = Response::builder().header(CONTENT_ENCODING, coding).body(String::new());
        let (mut blank, body) = (Blank::of(&response.unwrap()), hex::decode(hex).unwrap());
        body.chunks(3).for_each(|part| blank.pass(part));
        blank.is(body.len() as u64)
    }

    #[test]
    fn nothing_is_told_from_one_byte_in_each_coding() {
        for (coding, nothing, one_byte) in [
            ("identity", "", "31"),
            (
                "gzip",
                "1f8b080000000000000303000000000000000000",
                "1f8b0800000000000003330400b7efdc8301000000",
            ),
            (
                "gzip",
                "1f8b08000000000000ff010000ffff0000000000000000",
                "1f8b08000000000000ff3204040000ffffb7efdc8301000000",
            ),
            ("br", "3b", "0b00803103"),
            ("deflate", "789c030000000001", "789c33040000320032"),
            ("zstd", "28b52ffd2000010000", "28b52ffd200109000031"),
        ] {
            assert!(is_blank(coding, nothing) && !is_blank(coding, one_byte), "{coding}");
        }
    }
}
