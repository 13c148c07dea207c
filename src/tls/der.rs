//! The few parts of a certificate (RFC 5280, section 4.1) that webpki keeps to itself.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::Validity;

const BOOLEAN: u8 = 0x01;
const UTC_TIME: u8 = 0x17;
const VERSION: u8 = 0xa0;
const EXTENSIONS: u8 = 0xa3;
const BASIC_CONSTRAINTS: &[u8] = &[0x55, 0x1d, 0x13];

#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    pub(super) tag: u8,
    pub(super) content: &'a [u8],
    /// With its tag and length.
    pub(super) whole: &'a [u8],
}

impl<'a> Element<'a> {
    fn first_of(input: &'a [u8]) -> Option<Self> {
        let (&[tag, length], rest) = input.split_first_chunk()?;
        let (length, rest) = match length {
            0..=0x7f => (length.into(), rest),
            0x81..=0x83 => {
                let (digits, rest) = rest.split_at_checked((length & 0x7f).into())?;
                (digits.iter().fold(0, |length, &digit| length << 8 | usize::from(digit)), rest)
            }
            _ => return None,
        };
        let (content, rest) = rest.split_at_checked(length)?;
        Some(Self { tag, content, whole: &input[..input.len() - rest.len()] })
    }

    /// `None` unless all of its content is elements.
    pub(super) fn children(self) -> Option<Vec<Self>> {
        let (mut children, mut rest) = (Vec::new(), self.content);
        while !rest.is_empty() {
            let child = Self::first_of(rest)?;
            rest = &rest[child.whole.len()..];
            children.push(child);
        }
        Some(children)
    }

    fn first_child(self) -> Option<Self> {
        Self::first_of(self.content)
    }

    /// A UTCTime has two digits for its year, which is from 1950 to 2049.
    fn time(self) -> Option<Timestamp> {
        let text = str::from_utf8(self.content).ok()?;
        let century = match self.tag {
            UTC_TIME if text < "50" => "20",
            UTC_TIME => "19",
            _ => "",
        };
        let time = DateTime::strptime("%Y%m%d%H%M%SZ", format!("{century}{text}")).ok()?;
        // The year 9999 stands for never, and its last day is past what a timestamp holds.
        Some(Offset::UTC.to_timestamp(time).unwrap_or(Timestamp::MAX))
    }
}

/// What an issuer has signed, and how.
pub(super) struct Signed<'a> {
    pub(super) message: &'a [u8],
    /// The content of the AlgorithmIdentifier.
    pub(super) algorithm: &'a [u8],
    pub(super) signature: &'a [u8],
}

impl<'a> Signed<'a> {
    pub(super) fn of(certificate: &'a [u8]) -> Option<Self> {
        let [message, algorithm, signature] = Element::first_of(certificate)?.children()?[..]
        else {
            return None;
        };
        // The first byte of a BIT STRING counts its unused bits.
        let signature = signature.content.strip_prefix(&[0])?;
        Some(Self { message: message.whole, algorithm: algorithm.content, signature })
    }
}

pub(super) struct Fields<'a> {
    pub(super) issuer: Element<'a>,
    pub(super) subject: Element<'a>,
    /// The whole SubjectPublicKeyInfo.
    pub(super) key: &'a [u8],
    pub(super) is_version_1: bool,
    validity: Element<'a>,
    extensions: Option<Element<'a>>,
}

impl<'a> Fields<'a> {
    pub(super) fn of(certificate: &'a [u8]) -> Option<Self> {
        let fields = Element::first_of(certificate)?.first_child()?.children()?;
        let is_version_1 = fields.first()?.tag != VERSION;
        let [_serial, _algorithm, issuer, validity, subject, key, ref rest @ ..] =
            fields[usize::from(!is_version_1)..]
        else {
            return None;
        };
        let extensions = rest.iter().find(|field| field.tag == EXTENSIONS).copied();
        Some(Self { issuer, subject, key: key.whole, is_version_1, validity, extensions })
    }

    pub(super) fn validity(&self) -> Option<Validity> {
        let [from, until] = self.validity.children()?[..] else { return None };
        Some(Validity { from: from.time()?, until: until.time()? })
    }

    pub(super) fn is_self_issued(&self) -> bool {
        self.issuer.content == self.subject.content
    }

    /// A root of version 1 has no way to say so, and is taken for one, as OpenSSL does.
    pub(super) fn is_ca(&self) -> bool {
        self.is_version_1 && self.is_self_issued()
            || self
                .basic_constraints()
                .and_then(Element::first_child)
                .is_some_and(|ca| ca.tag == BOOLEAN && ca.content != [0])
    }

    fn basic_constraints(&self) -> Option<Element<'a>> {
        let extensions = self.extensions?.first_child()?.children()?;
        extensions.into_iter().find_map(|extension| match extension.children()?[..] {
            [id, .., value] if id.content == BASIC_CONSTRAINTS => value.first_child(),
            _ => None,
        })
    }
}
