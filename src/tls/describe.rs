//! A certificate as text that fits in a header.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;

use super::der::{Element, Fields};

/// The names are as RFC 4514 writes them, in printable ASCII.
#[derive(Debug)]
pub(crate) struct Described {
    pub(crate) subject: String,
    pub(crate) issuer: String,
    pub(crate) pem: String,
}

pub(crate) fn describe(certificate: &CertificateDer<'static>) -> Option<Described> {
    let fields = Fields::of(certificate)?;
    let lines: String =
        certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    Some(Described {
        subject: name(fields.subject)?,
        issuer: name(fields.issuer)?,
        pem: format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n"),
    })
}

fn name(name: Element) -> Option<String> {
    let part = |set: Element| {
        let attributes = set.children()?.into_iter().rev().map(attribute);
        Some(attributes.collect::<Option<Vec<_>>>()?.join("+"))
    };
    Some(name.children()?.into_iter().rev().map(part).collect::<Option<Vec<_>>>()?.join(","))
}

fn attribute(pair: Element) -> Option<String> {
    let [id, value] = pair.children()?[..] else { return None };
    let id = dotted(id.content)?;
    Some(match (short_name(&id), text(value)) {
        (Some(name), Some(text)) => format!("{name}={}", escape(&text)),
        (name, _) => format!("{}=#{}", name.unwrap_or(&id), hex::encode_upper(value.whole)),
    })
}

fn dotted(id: &[u8]) -> Option<String> {
    let mut arcs = id.split_inclusive(|byte| byte & 0x80 == 0).map(|digits| {
        digits
            .iter()
            .try_fold(0_u128, |arc, digit| Some(arc.checked_mul(128)? | u128::from(digit & 0x7f)))
    });
    // The first number holds two arcs.
    let both = arcs.next()??;
    let first = (both / 40).min(2);
    arcs.try_fold(format!("{first}.{}", both - first * 40), |text, arc| {
        Some(format!("{text}.{}", arc?))
    })
}

/// OpenSSL's spellings, which are those that backends and patterns expect.
fn short_name(id: &str) -> Option<&'static str> {
    Some(match id {
        "2.5.4.3" => "CN",
        "2.5.4.4" => "SN",
        "2.5.4.5" => "serialNumber",
        "2.5.4.6" => "C",
        "2.5.4.7" => "L",
        "2.5.4.8" => "ST",
        "2.5.4.9" => "street",
        "2.5.4.10" => "O",
        "2.5.4.11" => "OU",
        "2.5.4.12" => "title",
        "2.5.4.13" => "description",
        "2.5.4.15" => "businessCategory",
        "2.5.4.17" => "postalCode",
        "2.5.4.41" => "name",
        "2.5.4.42" => "GN",
        "2.5.4.43" => "initials",
        "2.5.4.44" => "generationQualifier",
        "2.5.4.46" => "dnQualifier",
        "2.5.4.65" => "pseudonym",
        "2.5.4.97" => "organizationIdentifier",
        "0.9.2342.19200300.100.1.1" => "UID",
        "0.9.2342.19200300.100.1.25" => "DC",
        "1.2.840.113549.1.9.1" => "emailAddress",
        _ => return None,
    })
}

fn text(value: Element) -> Option<String> {
    match value.tag {
        // UTF8String
        0x0c => String::from_utf8(value.content.to_vec()).ok(),
        // NumericString, PrintableString, TeletexString, IA5String, VisibleString
        0x12..=0x14 | 0x16 | 0x1a => Some(value.content.iter().copied().map(char::from).collect()),
        // BMPString
        0x1e => {
            let (units, []) = value.content.as_chunks() else { return None };
            char::decode_utf16(units.iter().copied().map(u16::from_be_bytes))
                .map(Result::ok)
                .collect()
        }
        _ => None,
    }
}

fn escape(text: &str) -> String {
    let escaped = text.bytes().enumerate().map(|(at, byte)| match byte {
        b'"' | b'+' | b',' | b';' | b'<' | b'>' | b'\\' => format!("\\{}", char::from(byte)),
        b'#' if at == 0 => "\\#".to_owned(),
        b' ' if at == 0 || at + 1 == text.len() => "\\ ".to_owned(),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:02X}"),
    });
    escaped.collect()
}
