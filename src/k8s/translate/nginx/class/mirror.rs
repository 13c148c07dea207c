//! `mirror-target`: copies of every request, to a URL that the destination policy allows.

use http::HeaderValue;

use crate::k8s::objects::BackendUse;
use crate::k8s::translate::annotations::reader::Reader;
use crate::k8s::translate::nginx::values::boolean;
use crate::k8s::translate::nginx::variables::to_template;
use crate::k8s::translate::nginx::{in_full, text};
use crate::model::{MirrorTarget, Template, Url};

pub(super) fn read(reader: &mut Reader) -> Option<(BackendUse, Box<MirrorTarget>)> {
    text(reader.annotations, "mirror-target")?;
    let (used, url, target) = reader.annotation(&in_full("mirror-target"), |reader, text, _| {
        let (url, target) = parse(text.trim())?;
        let used = BackendUse::Url { tenant: Some(reader.key.namespace.clone()), url: url.clone() };
        let refusal = reader.cluster.check_use(&used).err();
        refusal
            .map_or(Ok((used, url, target)), |it| Err(it.message().unwrap_or_default().to_owned()))
    })?;
    let header = |text: &str| text.parse().map_err(|_| format!("{text:?} is not a host"));
    let host = super::read(reader, "mirror-host", header);
    let host = host.or_else(|| HeaderValue::from_str(url.authority.host()).ok())?;
    let has_body = super::read(reader, "mirror-request-body", boolean).unwrap_or(true);
    let target = MirrorTarget { backend: used.backend_name(), host, target, has_body };
    Some((used, Box::new(target)))
}

/// Splits `https://test.example.com$request_uri` into the server, and what it is asked for.
fn parse(text: &str) -> Result<(Url, Template), String> {
    let start = text.find("://").map_or(0, |at| at + "://".len());
    let end = text[start..].find(['/', '$']).map_or(text.len(), |at| start + at);
    let target = match &text[end..] {
        "" => "$request_uri",
        target if target.starts_with('/') || target.starts_with("$request_uri") => target,
        _ => {
            return Err(
                "its host must be written out, and be followed by `$request_uri` or a path"
                    .to_owned(),
            );
        }
    };
    Ok((text[..end].parse()?, to_template(target)?.parse()?))
}
